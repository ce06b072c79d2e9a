// One address of a connect. Node's own handle makes the connection. Where a listener has announced itself, SDP is
// offered beside it, and Node's request is completed only once the offer has been answered, or has waited long enough.
import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { absolutePath } from '../../config/unix-path.js';
import { onEstablished } from '../../observe/established.js';
import { warnOfClient, warnOfPath } from '../../observe/fallback-warnings.js';
import { Cause, type Failure } from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import { errno } from '../../platform/errors.js';
import { JoinOutcome, joins, newToken } from '../../platform/joins.js';
import {
  AddressTimer,
  type ConnectMethod,
  type ConnectRequest,
  type NodeSocket,
  streamBeneath,
  type TcpHandle,
} from '../../platform/node-internals.js';
import { unavailable } from '../../platform/node-support.js';
import { type FallbackReason, isAbsence, reason, reasonForPath } from '../../platform/reasons.js';
import { OPTIONS } from '../../platform/tables.js';
import { setImmediate } from '../../platform/timers.js';
import { stateOf } from '../../stream/socket-state.js';
import { setJoin } from '../handles.js';
import { cmMilliseconds, type Holder, Join } from '../join.js';
import { isOwnPlace } from '../own-places.js';
import { findRdma, isLoopback, reasonForRdma } from '../rdma.js';

/** The port of a Unix path. */
export const NO_PORT = -1;

// For a Unix path, 'tcp' stands for the kernel's own socket, which is always allowed.
const SHM_OR_KERNEL = ['shm', 'tcp'];
const KERNEL_ONLY = ['tcp'];

// Node raises a shorter autoSelectFamilyAttemptTimeout to this.
const LEAST_PER_ADDRESS_MS = 10;

// A listener of this same thread accepts one connection at each turn of the loop, so the time for its answer goes on the
// program's own work. Giving up on it would gain nothing, and would make the order of events depend on that work.
const OWN_LISTENER_WAIT_MS = 200;

/** Of the failures of two transports, the one that tells the user more. */
function moreTelling(earlier: Failure | undefined, later: Failure): Failure {
  if (!earlier || isAbsence(earlier)) return later;
  return earlier.cause === Cause.NoListener && !isAbsence(later) ? later : earlier;
}

export class Attempt implements Holder {
  readonly settings: Settings;
  readonly mayUseTcp: boolean;
  /** Why shared memory could not be used, if it was allowed. */
  shmFailure: Failure | undefined;
  private readonly transports: readonly string[];
  private readonly path: string | undefined;
  private reason: FallbackReason | undefined;
  private join: Join | undefined;
  private mustWait = false;
  private addressTimer: AddressTimer | undefined;
  private readable = true;
  private writable = true;

  constructor(
    readonly socket: NodeSocket,
    readonly tcp: TcpHandle,
    readonly method: ConnectMethod,
    readonly request: ConnectRequest,
    readonly address: string,
    readonly port: number,
  ) {
    this.settings = stateOf(socket).settings as Settings;
    this.path = port === NO_PORT ? absolutePath(this.settings, address) : undefined;
    if (port === NO_PORT) this.transports = this.path ? SHM_OR_KERNEL : KERNEL_ONLY;
    else this.transports = transportsFor(this.settings, 'client', address, port);
    this.mayUseTcp = this.transports.includes('tcp');
  }

  /** Set if Node has several addresses to try. */
  get timePerAddress(): number | undefined {
    if (!this.socket.autoSelectFamilyAttemptedAddresses) return undefined;
    return Math.max(stateOf(this.socket).attemptTimeout as number, LEAST_PER_ADDRESS_MS);
  }

  /** Gives what the handle's connect() would: 0, or an errno. So do the methods that it calls. */
  start(): number {
    const { transports, address, path } = this;
    if (transports[0] === 'tcp') return this.connect();
    if (unavailable) return this.fallBack(unavailable, errno('ENOTSUP'));
    if (transports[0] === 'shm') {
      // The kernel takes this wildcard to mean the address that the socket is bound to, if it is.
      const reached = (address === '0.0.0.0' && this.request.localAddress) || address;
      const failure = joins.findAnnouncement(this.settings.profile, path ?? reached, path ? 0 : this.port);
      if (!failure) return this.offer();
      this.shmFailure = failure;
      if (debug.enabled)
        debug('shm to %s port %d: %s %s', address, this.port, Cause[failure.cause], failure.detail);
      if (!transports.includes('rdma') || isLoopback(address)) return this.onSdpFailed(failure);
    }
    const rdma = findRdma();
    const failure = 'cause' in rdma ? rdma : rdma.dial(this);
    return failure ? this.onSdpFailed(failure) : 0;
  }

  onSdpFailed(latest: Failure): number {
    const failure = moreTelling(this.shmFailure, latest);
    return this.fallBack(this.explain(failure), failure.errno);
  }

  private explain(failure: Failure): FallbackReason {
    return this.path ? reasonForPath(failure) : reasonForRdma(failure);
  }

  private fallBack(why: FallbackReason, status: number): number {
    this.reason = why;
    if (this.mayUseTcp) return this.connect();
    // As TCP's refusal does, it comes from the loop.
    setImmediate(() => {
      const handle = this.socket._handle;
      if (handle && streamBeneath(handle) === this.tcp) this.refuse(why, status);
    });
    return 0;
  }

  private offer(): number {
    const { settings, tcp, mayUseTcp } = this;
    const token = newToken();
    let status: number;
    let outcome: JoinOutcome | Failure;
    joins.expectConnect(settings.profile, token, !mayUseTcp);
    try {
      status = this.connect();
    } finally {
      outcome = joins.connectOutcome();
    }
    if (status !== 0) return status;
    if (typeof outcome !== 'number') {
      this.shmFailure = outcome;
      this.reason = this.explain(outcome);
      return 0;
    }
    this.join = new Join(token, tcp, settings);
    setJoin(tcp, this.join);
    this.mustWait = !mayUseTcp || (outcome === JoinOutcome.Waiting && settings.options.fallbackDelay > 0);
    const perAddress = this.mustWait && mayUseTcp ? this.timePerAddress : undefined;
    if (perAddress) this.addressTimer = new AddressTimer(this.request, perAddress);
    return 0;
  }

  private connect(): number {
    const { request, tcp } = this;
    const { oncomplete } = request;
    request.oncomplete = (status, _, __, readable, writable) => {
      request.oncomplete = oncomplete;
      this.readable = readable;
      this.writable = writable;
      this.onKernelDone(status);
    };
    return Object.getPrototypeOf(tcp)[this.method].call(tcp, request, this.address, this.port);
  }

  private onKernelDone(status: number): void {
    const { join, mayUseTcp } = this;
    if (status !== 0 || !this.socket.connecting) {
      this.addressTimer?.leave();
      // The listener has gone since it announced itself.
      if (status === errno('ECONNREFUSED') && !mayUseTcp) this.refuse(reason('SDP_NO_LISTENER'), status);
      else this.complete(status);
      return;
    }
    // TCP has connected in time, so the wait for SDP must not make Node give up on this address.
    this.addressTimer?.take();
    if (!join?.isUnanswered || !this.mustWait) {
      this.onRelease();
      return;
    }
    join.hold(this, this.longestWait);
  }

  private get longestWait(): number {
    const { fallbackDelay, maxCmRetries, cmResponseTimeout, directory } = this.settings.options;
    if (!this.mayUseTcp) return (maxCmRetries + 1) * cmMilliseconds(cmResponseTimeout);
    if (fallbackDelay !== OPTIONS.fallbackDelay.initial || directory) return fallbackDelay;
    const { path, address, port } = this;
    return isOwnPlace(path ?? address, path ? 0 : port) ? OWN_LISTENER_WAIT_MS : fallbackDelay;
  }

  onRelease(): void {
    const { socket, join, address, port, path } = this;
    if (!socket.connecting) return;
    const why = join ? join.reason : this.reason;
    if (!this.mayUseTcp && !join?.hasJoined) {
      join?.close();
      this.refuse(why as FallbackReason, ((join?.failure ?? this.shmFailure) as Failure).errno);
      return;
    }
    if (join) join.socket = socket;
    onEstablished(socket, join?.transport ?? (port === NO_PORT ? 'ipc' : 'tcp'), join, why);
    if (why && this.settings.options.warnOnFallback) {
      if (path) warnOfPath(path, why);
      else warnOfClient(address, port, why);
    }
    this.complete(0);
  }

  /** On TCP alone the socket would have connected by now, so its timeout ends the hold instead. */
  onTimeout(): boolean {
    if (this.mayUseTcp) this.join?.stopWaiting();
    return this.mayUseTcp;
  }

  onCancel(): void {
    this.complete(errno('ECANCELED'));
  }

  private refuse(why: FallbackReason, status: number): void {
    stateOf(this.socket).refusal = why;
    // A status of 0 would give the program a stream that has not joined.
    this.complete(status || errno('ECONNREFUSED'));
  }

  /** Node takes `oncomplete` from a request that it has given up on. */
  complete(status: number): void {
    const { request } = this;
    request.oncomplete?.(status, this.tcp, request, this.readable, this.writable);
  }
}
