// The RDMA listener beside one TCP handle. It follows that handle's life, and hands it the connections that it accepts.
import type { Settings } from '../../config/settings.js';
import {
  Cause,
  type Endpoint,
  Event,
  Fabric,
  type Failure,
  native,
  receivers,
} from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import { errno } from '../../platform/errors.js';
import { type FallbackReason, reason, reasonFor } from '../../platform/reasons.js';
import { Scope } from '../../platform/scope.js';
import { clearTimeout, setTimeout } from '../../platform/timers.js';
import { forgetPlainPorts } from '../client/refusals.js';
import { kOwner, type NodeServer, type TcpHandle } from '../node-internals.js';
import { SdpHandle } from '../stream/handle.js';
import { screenTcp } from './screen.js';

const RETRY_MS = 2000;
// So long, a listener that waits for a sibling counts as listening.
const BRIEF_CLASH_MS = 500;
const TURNED_AWAY: Failure = { cause: Cause.System, errno: errno('EADDRINUSE'), detail: '' };

export interface ListenPlan extends Endpoint {
  ipv6Only: boolean;
  backlog: number;
  settings: Settings;
  mayUseTcp: boolean;
  /** The descriptor that shows other listeners that this one has the port too. */
  credential(): number;
  /** Whether another listener may have the port already. */
  shared?: boolean;
  /** Whether a cluster's primary hands this server its TCP connections. */
  roundRobin?: boolean;
  /** RDMA can't follow such a binding. */
  isTiedToDevice?: boolean;
}

export class RdmaListener {
  id: number | undefined;
  private failure: Failure | undefined;
  private readonly scope = new Scope('SDPSERVERWRAP');
  private referenced: boolean;
  private retry: NodeJS.Timeout | undefined;
  private firstClashAt = 0;
  private lastClashAt = Number.NEGATIVE_INFINITY;
  private backlog: number;

  constructor(
    private readonly tcp: TcpHandle,
    private readonly plan: ListenPlan,
  ) {
    this.backlog = plan.backlog;
    this.referenced = !(tcp[kOwner] as NodeServer | undefined)?._unref;
    if (plan.isTiedToDevice) return;
    this.followTcpHandle();
    this.listen();
  }

  /** Whether another RDMA program has the port. */
  get isPortTaken(): boolean {
    return !this.plan.shared && this.failure?.errno === errno('EADDRINUSE');
  }

  /** Why a client that came over TCP may have had to, though it has sdp-net. */
  get whyTcp(): FallbackReason | undefined {
    if (this.plan.isTiedToDevice) return reason('SDP_SHARED_PORT');
    if (this.isPortTaken) return reason('SDP_RDMA_PORT_TAKEN');
    return this.failure?.cause === Cause.Iwarp ? reason('SDP_IWARP') : undefined;
  }

  /** Set while it does not listen. A clash with a sibling that is starting or dying is over in a moment. */
  get refusal(): { status: number; reason: FallbackReason } | undefined {
    const { failure } = this;
    if (this.isJoining || (!failure && !this.plan.isTiedToDevice)) return undefined;
    if (!failure) return { status: errno('ENOTSUP'), reason: reason('SDP_SHARED_PORT') };
    return {
      status: failure.errno,
      reason: this.whyTcp ?? (this.isClash ? reason('SDP_RDMA_PORT_TAKEN') : reasonFor(failure)),
    };
  }

  get isListening(): boolean {
    return this.id === undefined ? this.isJoining : native.isReachable(this.id);
  }

  /** Whether a TCP connection may be a standby link: to this thread, or to one that shares the port. */
  get mayGetLinks(): boolean {
    return this.id !== undefined || this.isJoining;
  }

  private get isClash(): boolean {
    return this.plan.shared === true && this.failure?.errno === errno('EADDRINUSE');
  }

  private get isJoining(): boolean {
    return this.isClash && this.lastClashAt - this.firstClashAt < BRIEF_CLASH_MS;
  }

  /** Call it after the handle's accept callback has been set. */
  screen(): void {
    screenTcp(this.tcp, this);
  }

  /** A device may yet appear, a squatter leave, or a descriptor come free. */
  private onFailure(failure: Failure): void {
    this.failure = failure;
    this.retry = setTimeout(() => this.listen(), this.isClash ? this.delayAfterClash() : RETRY_MS).unref();
  }

  /** One with a sibling that is starting or dying is over at once. The longer it lasts, the longer the wait. */
  private delayAfterClash(): number {
    const now = performance.now();
    if (now - this.lastClashAt > 2 * RETRY_MS) this.firstClashAt = now;
    this.lastClashAt = now;
    return Math.min((now - this.firstClashAt) / 16, RETRY_MS);
  }

  private listen(): void {
    const { settings, address, port, ipv6Only, backlog, credential, shared = false, mayUseTcp } = this.plan;
    const id = native.listen(
      Fabric.Rdma,
      settings.profile,
      address,
      port,
      ipv6Only,
      backlog,
      credential(),
      shared,
      mayUseTcp,
    );
    if (debug.enabled && (typeof id === 'number' || id.cause !== this.failure?.cause)) {
      const outcome = typeof id === 'number' ? 'listening' : `${Cause[id.cause]} ${id.detail}`;
      debug('rdma on %s port %d: %s', address, port, outcome);
    }
    if (typeof id !== 'number') {
      this.onFailure(id);
      return;
    }
    this.id = id;
    this.failure = undefined;
    forgetPlainPorts();
    native.setReferenced(id, this.referenced);
    native.setBacklog(id, this.backlog);
    this.receive(id, () => {
      this.id = undefined;
      this.onFailure(shared ? TURNED_AWAY : { cause: Cause.NoDevice, errno: errno('ENODEV'), detail: '' });
    });
  }

  /** A listener ends when its siblings turn it away, or it has drained. */
  private receive(id: number, onEnd: () => void): void {
    receivers[id] = {
      onEvent: (event, stream) => {
        if (event === Event.Accepted) this.accept(stream as number);
        if (event !== Event.End) return;
        native.close(id, false);
        this.scope.runInAsyncScope(onEnd);
      },
    };
  }

  private accept(id: number): void {
    const handle = new SdpHandle(id, this.plan.settings);
    handle.mapsIpv4 = this.plan.family === 'IPv6';
    this.scope.runInAsyncScope(() => this.tcp.onconnection?.(0, handle));
  }

  /** A cluster's primary passes over a worker that has reached maxConnections, and so must clients on SDP. */
  followRoom(): void {
    if (!this.plan.roundRobin) return;
    const server = this.tcp[kOwner] as NodeServer;
    const room =
      server.maxConnections && !server.dropMaxConnection
        ? server.maxConnections - server._connections
        : Infinity;
    const backlog = Math.max(0, Math.min(room, this.plan.backlog));
    if (backlog === this.backlog) return;
    this.backlog = backlog;
    if (this.id !== undefined) native.setBacklog(this.id, backlog);
  }

  setReferenced(referenced: boolean): void {
    this.referenced = referenced;
    if (this.id !== undefined) native.setReferenced(this.id, referenced);
  }

  close(): void {
    clearTimeout(this.retry);
    if (this.id !== undefined) native.close(this.id, false);
    this.id = undefined;
  }

  /**
   * On TCP, a connection that a closing server has not yet taken goes to another that shares the port. One on SDP can't
   * move once it has been answered. So it is still delivered, and holds back 'close' as an open connection does.
   */
  private drain(): void {
    const server = this.tcp[kOwner] as NodeServer | undefined;
    const { id } = this;
    if (!server || id === undefined || !native.drain(id)) return;
    this.id = undefined;
    server._connections++;
    this.receive(id, () => {
      server._connections--;
      server._emitCloseIfDrained();
    });
  }

  /** Makes the TCP handle speak for this too. */
  private followTcpHandle(): void {
    const { tcp } = this;
    const { close, ref, unref } = tcp;
    tcp.close = (callback) => {
      this.drain();
      this.close();
      close.call(tcp, callback);
    };
    tcp.ref = () => {
      this.setReferenced(true);
      ref.call(tcp);
    };
    tcp.unref = () => {
      this.setReferenced(false);
      unref.call(tcp);
    };
  }
}
