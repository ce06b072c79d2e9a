// The SDP side of one kernel connection, from the offer until its handle is closed. The addon moves the bytes and
// decides where they go. This only follows its events, and holds the connection back from the program for a while.
import type { Settings } from '../config/settings.js';
import { onTransportChange } from '../observe/established.js';
import { warnOfLateFallback } from '../observe/fallback-warnings.js';
import { countOutcome } from '../observe/registry.js';
import { Cause, type Failure } from '../platform/binding.js';
import { resizeChannel } from '../platform/channels.js';
import { errno } from '../platform/errors.js';
import { JoinEvent, type JoinListener, joinListeners, joins } from '../platform/joins.js';
import type { NodeSocket, TcpHandle } from '../platform/node-internals.js';
import { type FallbackReason, reasonFor, reasonForPath } from '../platform/reasons.js';
import { Scope } from '../platform/scope.js';
import { clearTimeout, setTimeout } from '../platform/timers.js';
import type { SdpInfo, Transport } from '../platform/types.js';
import { type SdpConnection, stateOf } from '../stream/socket-state.js';
import { lendLargeWrites } from './zero-copy.js';

const UNANSWERED: Failure = { cause: Cause.Timeout, errno: errno('ETIMEDOUT'), detail: '' };
// Node runs a longer timer at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** What RDMA's connection manager means by a timeout of `exponent`. */
export const cmMilliseconds = (exponent: number): number => 0.004096 * 2 ** exponent;

/** Whoever keeps a connection from the program while it joins. */
export interface Holder {
  /** The connection has joined, or has been declined, or the time is up. */
  onRelease(): void;
  /** Its handle has been closed first. */
  onCancel?(): void;
  /** Its socket's timeout has passed. True if the program is not to hear of that. */
  onTimeout?(): boolean;
}

export class Join implements JoinListener, SdpConnection {
  /** Why the stream has not joined, or has left. */
  failure: Failure | undefined;
  /** Whether it has ever been on SDP. */
  hasJoined = false;
  /** Set once the program has the connection. */
  socket: NodeSocket | undefined;
  holder: Holder | undefined;
  /** What carries a joined stream. Between hosts, that is TCP while RDMA fails. */
  private carrier: Transport = 'tcp';
  private timer: NodeJS.Timeout | undefined;
  private madeScope: Scope | undefined;

  constructor(
    private readonly token: number,
    private readonly handle: TcpHandle,
    private readonly settings: Settings,
    failure = UNANSWERED,
    public mayStillJoin = true,
  ) {
    this.failure = failure;
    if (mayStillJoin) this.madeScope = new Scope('SDPJOIN');
    joinListeners.set(token, this);
  }

  /** For a connection that may join once it has been busy. Most never do, so it counts as one on TCP. */
  static later(token: number, handle: TcpHandle, settings: Settings, failure: Failure): Join {
    return new Join(token, handle, settings, failure, false);
  }

  /** A later join has no 'connect' or 'connection' to give, and so needs no context of the program's. */
  private get scope(): Scope {
    this.madeScope ??= new Scope('SDPJOIN');
    return this.madeScope;
  }

  get transport(): Transport {
    if (!this.failure) return this.carrier;
    return this.isOnPath ? 'ipc' : 'tcp';
  }

  get reason(): FallbackReason | undefined {
    return this.failure && (this.isOnPath ? reasonForPath : reasonFor)(this.failure);
  }

  get isUnanswered(): boolean {
    return this.failure === UNANSWERED;
  }

  private get isOnPath(): boolean {
    return !('getsockname' in this.handle);
  }

  info(): SdpInfo | undefined {
    const isOpen = joinListeners.get(this.token) === this;
    const info = isOpen && !this.failure ? joins.joinedInfo(this.handle.fd) : undefined;
    const { cmResponseTimeout, maxCmRetries, cmAcceptTimeout } = this.settings.options;
    return (
      info && {
        transport: this.carrier as SdpInfo['transport'],
        ...info,
        cmResponseTimeout,
        maxCmRetries,
        cmAcceptTimeout,
      }
    );
  }

  /** Calls `holder` back when an answer comes, or after `milliseconds`. */
  hold(holder: Holder, milliseconds: number): void {
    this.holder = holder;
    clearTimeout(this.timer);
    this.timer = setTimeout(stopWaiting, Math.min(milliseconds, LONGEST_TIMER_MS), this);
  }

  /** Ends the hold now. */
  stopWaiting(): void {
    // Timers run before the loop polls, so after a stall the answer may only be waiting to be delivered.
    joins.pollJoins();
    this.scope.runInAsyncScope(this.release, this);
  }

  private release(): void {
    this.takeHolder()?.onRelease();
  }

  private takeHolder(): Holder | undefined {
    const { holder } = this;
    if (holder) clearTimeout(this.timer);
    this.holder = this.timer = undefined;
    return holder;
  }

  /** No event follows. Gives the holder, if the connection was being held. */
  close(): Holder | undefined {
    joinListeners.delete(this.token);
    this.onOutcome();
    return this.takeHolder();
  }

  onEvent(event: JoinEvent, transport: Transport, failure: Failure | undefined): void {
    if (event === JoinEvent.NotAwaited) this.scope.runInAsyncScope(this.release, this);
    else if (event !== JoinEvent.Resized)
      this.scope.runInAsyncScope(this.onChange, this, event, transport, failure);
    else if (resizeChannel.hasSubscribers) this.scope.runInAsyncScope(this.publishResize, this);
  }

  private onChange(event: JoinEvent, carrier: Transport, failure: Failure | undefined): void {
    const from = this.transport;
    this.carrier = carrier;
    this.failure = failure;
    this.hasJoined ||= !failure;
    this.onOutcome();
    if (carrier === 'rdma') lendLargeWrites(this.handle, this.settings.options.zeroCopyThreshold);
    const { socket } = this;
    if (!socket) {
      this.release();
      return;
    }
    const { reason, transport } = this;
    if (reason && this.settings.options.warnOnFallback) warnOfLateFallback(socket, reason);
    if (transport === from && event !== JoinEvent.Moved) stateOf(socket).fallbackReason = reason;
    else onTransportChange(socket, transport, reason);
  }

  private onOutcome(): void {
    if (this.mayStillJoin && this.socket) countOutcome(this.transport, undefined);
    this.mayStillJoin = false;
  }

  private publishResize(): void {
    const { socket } = this;
    const info = socket && this.info();
    if (info) resizeChannel.publish({ socket, sendSize: info.sendSize, recvSize: info.recvSize });
  }
}

const stopWaiting = (join: Join): void => join.stopWaiting();
