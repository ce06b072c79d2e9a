// One address of a connect. Node's own handle makes the connection. Where the addon finds a route for SDP, that is
// offered beside it, and Node's request is completed only once the offer has been answered, or has waited long enough.
import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { absolutePath } from '../../config/unix-path.js';
import { onEstablished } from '../../observe/established.js';
import { warnOfClient, warnOfPath } from '../../observe/fallback-warnings.js';
import { Cause, type Failure } from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import { errno } from '../../platform/errors.js';
import { bitsOf, JoinOutcome, joins, newToken, Route } from '../../platform/joins.js';
import {
  AddressTimer,
  type ConnectMethod,
  type ConnectRequest,
  type NodeSocket,
  streamBeneath,
  type TcpHandle,
} from '../../platform/node-internals.js';
import { unavailable } from '../../platform/node-support.js';
import { type FallbackReason, reason, reasonFor, reasonForPath } from '../../platform/reasons.js';
import { OPTIONS } from '../../platform/tables.js';
import { setImmediate } from '../../platform/timers.js';
import { stateOf } from '../../stream/socket-state.js';
import { guardDirectSockets, markDirect } from '../direct.js';
import { trackHandle } from '../handles.js';
import { cmMilliseconds, type Holder, Join } from '../join.js';
import { isOwnPlace } from '../own-places.js';

/** The port of a Unix path. */
export const NO_PORT = -1;

// For a Unix path, 'tcp' stands for the kernel's own socket, which is always allowed.
const SHM_OR_KERNEL = ['shm', 'tcp'];
const KERNEL_ONLY = ['tcp'];

const NOT_BUSY: Failure = { cause: Cause.NotBusy, errno: errno('ECONNREFUSED'), detail: '' };

// Node raises a shorter autoSelectFamilyAttemptTimeout to this.
const LEAST_PER_ADDRESS_MS = 10;

// A listener of this same thread accepts one connection at each turn of the loop, so the time for its answer goes on the
// program's own work. Giving up on it would gain nothing, and would make the order of events depend on that work.
const OWN_LISTENER_WAIT_MS = 200;

export class Attempt implements Holder {
  private readonly settings: Settings;
  private readonly mayUseTcp: boolean;
  private route: Route | undefined;
  /** Why no offer was made. */
  private failure: Failure | undefined;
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
    if (this.settings.options.directDial) guardDirectSockets();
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
    // The kernel takes this wildcard to mean the address that the socket is bound to, if it is.
    const reached = (address === '0.0.0.0' && this.request.localAddress) || address;
    const route = joins.findRoute(
      this.settings.profile,
      path ?? reached,
      path ? 0 : this.port,
      bitsOf(transports),
    );
    if (route === Route.WhenBusy) return this.joinWhenBusy(NOT_BUSY);
    if (typeof route === 'number') return this.offer(route);
    if (route.mayJoinLater) return this.joinWhenBusy(route);
    if (debug.enabled)
      debug('no SDP to %s port %d: %s %s', address, this.port, Cause[route.cause], route.detail);
    return this.fallBack(this.explain(route), route.errno);
  }

  private explain(failure: Failure): FallbackReason {
    return this.path ? reasonForPath(failure) : reasonFor(failure);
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

  private joinWhenBusy(failure: Failure): number {
    const { settings, tcp } = this;
    const status = this.connect();
    if (status !== 0) return status;
    const token = newToken();
    joins.joinWhenBusy(tcp.fd, settings.profile, token, failure.cause);
    this.join = Join.later(token, tcp, settings, failure);
    trackHandle(tcp).join = this.join;
    return 0;
  }

  private offer(route: Route): number {
    const { settings, tcp, mayUseTcp } = this;
    const token = newToken();
    let status: number;
    let outcome: JoinOutcome | Failure;
    joins.expectConnect(settings.profile, token, route, !mayUseTcp);
    try {
      status = this.connect();
    } finally {
      outcome = joins.connectOutcome();
    }
    if (status !== 0) return status;
    if (typeof outcome !== 'number') {
      this.failure = outcome;
      this.reason = this.explain(outcome);
      if (outcome.mayJoinLater && mayUseTcp && !this.path) {
        this.join = Join.later(token, tcp, settings, outcome);
        trackHandle(tcp).join = this.join;
      }
      return 0;
    }
    this.route = route;
    this.join = new Join(token, tcp, settings);
    trackHandle(tcp).join = this.join;
    const isDirect = route === Route.Direct;
    this.mustWait =
      !mayUseTcp || isDirect || (outcome === JoinOutcome.Waiting && settings.options.fallbackDelay > 0);
    const perAddress = this.mustWait && mayUseTcp && !isDirect ? this.timePerAddress : undefined;
    if (perAddress) this.addressTimer = new AddressTimer(this.request, perAddress);
    return 0;
  }

  private connect(request = this.request): number {
    const { tcp } = this;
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
      // With no failure, the listener has gone since it announced itself.
      if (status === errno('ECONNREFUSED') && !mayUseTcp)
        this.refuse(this.reason ?? reason('SDP_NO_LISTENER'), this.failure?.errno ?? status);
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
    // The addon ends a direct dial itself.
    if (this.route === Route.Direct) return Number.POSITIVE_INFINITY;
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
      this.refuse(why as FallbackReason, ((join?.failure ?? this.failure) as Failure).errno);
      return;
    }
    if (this.route === Route.Direct && !join?.hasJoined) {
      this.connectAfterDirectDial(why);
      return;
    }
    if (this.route === Route.Direct) markDirect(this.tcp);
    if (join) join.socket = socket;
    onEstablished(socket, join?.transport ?? (port === NO_PORT ? 'ipc' : 'tcp'), join, why);
    // The first connection to another host waits for nothing, and usually joins.
    const isKnown = this.route !== Route.Rdma || this.mustWait || !join?.mayStillJoin;
    if (why && isKnown && this.settings.options.warnOnFallback) {
      if (path) warnOfPath(path, why);
      else warnOfClient(address, port, why);
    }
    this.complete(0);
  }

  /** The handle has its TCP socket back. Node's request has been used, so this needs another. */
  private connectAfterDirectDial(why: FallbackReason | undefined): void {
    this.join?.close();
    this.join = this.route = undefined;
    this.reason = why;
    trackHandle(this.tcp).join = undefined;
    const status = this.connect(Reflect.construct(this.request.constructor, []));
    if (status !== 0) this.complete(status);
  }

  /** On TCP alone the socket would have connected by now, so its timeout ends the hold instead. */
  onTimeout(): boolean {
    const hasConnected = this.mayUseTcp && this.route !== Route.Direct;
    if (hasConnected) this.join?.stopWaiting();
    return hasConnected;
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
