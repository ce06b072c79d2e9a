// SDP for one listening handle, as long as that lives: it is announced, and the offer for each connection that it
// accepts is answered before the program sees the connection.
import type { Settings } from '../../config/settings.js';
import { onEstablished } from '../../observe/established.js';
import { warnOfAccepted } from '../../observe/fallback-warnings.js';
import { liveServers } from '../../observe/registry.js';
import { becomeVisible } from '../../observe/stat/answer.js';
import { Cause, type Failure, native } from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import { errno } from '../../platform/errors.js';
import {
  bitsOf,
  type JoinListener,
  JoinOutcome,
  joinListeners,
  joins,
  type ListenerStatus,
  newToken,
} from '../../platform/joins.js';
import {
  channelDescriptor,
  type Handle,
  isPipeHandle,
  isTcpHandle,
  LISTEN_IPV6_ONLY,
  type NodeServer,
  type NodeSocket,
  newTcpHandle,
  type TcpHandle,
} from '../../platform/node-internals.js';
import { unavailable } from '../../platform/node-support.js';
import { type FallbackReason, reason, reasonFor } from '../../platform/reasons.js';
import { Scope } from '../../platform/scope.js';
import { clearTimeout, setTimeout } from '../../platform/timers.js';
import type { Transport } from '../../platform/types.js';
import { warnOnce } from '../../platform/warn.js';
import { listeners } from '../../stream/server-state.js';
import { watchForTls } from '../../stream/tls-above.js';
import { guardDirectSockets, markDirect } from '../direct.js';
import { trackHandle } from '../handles.js';
import { cmMilliseconds, Join } from '../join.js';
import { addOwnPlace, deleteOwnPlace } from '../own-places.js';
import { HeldConnections } from './held.js';
import type { Place } from './place.js';

const RETRY_MS = 2000;
// A client that has stopped must not keep a closed server from its 'close' for long.
const LONGEST_DRAIN_MS = 1000;
const DRAIN_CHECK_MS = 5;
// What JoinOutcome.Awaited promises.
const PATIENT_CLIENT_MS = 1000;
// RDMA's connection manager repeats a lost packet only after cmAcceptTimeout's default has passed.
const TRIES_AWAITED = 4;
const NO_OFFER: Failure = { cause: Cause.ClientUsedTcp, errno: errno('ECONNREFUSED'), detail: '' };

export interface Refusal {
  /** The errno with which listening fails, if TCP is not allowed. */
  status: number;
  reason: FallbackReason;
}

export const listenerOf = (handle: object | null) => listeners.get(handle as object) as Listener | undefined;

/** A Unix socket has no reset. */
function turnAway(client: TcpHandle): void {
  if (isTcpHandle(client)) client.reset(() => {});
  else (client as Handle).close();
}

export class Listener implements JoinListener {
  private readonly isOnPath: boolean;
  private readonly mayUseTcp: boolean;
  private readonly held: HeldConnections;
  private server: NodeServer | undefined;
  /** The addon's name for it, while it has one. */
  private token: number | undefined;
  private status: ListenerStatus = { onShm: false, onRdma: false };
  private isTiedToDevice = false;
  private readonly scope = new Scope('SDPSERVERWRAP');
  private deliver: (status: number, client: Handle) => void = () => {};
  private retry: NodeJS.Timeout | undefined;
  /** Why the connection that is being delivered has no offer to wait for. */
  private answerFailure: Failure | undefined;

  constructor(
    private readonly handle: TcpHandle,
    private readonly settings: Settings,
    private readonly place: Place,
  ) {
    this.isOnPath = !('getsockname' in handle);
    this.mayUseTcp = place.transports.includes('tcp');
    this.held = new HeldConnections(handle);
    listeners.set(handle, this);
    const { close } = handle;
    handle.close = (callback) => {
      this.close();
      close.call(handle, callback);
    };
    if (settings.options.directDial) guardDirectSockets();
    if (!unavailable && place.transports[0] !== 'tcp') this.open();
  }

  private register(): Failure | undefined {
    const { handle, place } = this;
    const [, , , backlog = 0, , flags = 0] = place.args;
    const isFedByPrimary = handle.fd === undefined;
    const inherited = place.isShared && !isFedByPrimary ? native.describeListener(handle.fd) : undefined;
    // RDMA can't follow such a binding.
    this.isTiedToDevice = inherited?.isTiedToDevice ?? false;
    const allowed = place.transports.filter((name) => name !== 'rdma' || !this.isTiedToDevice);
    const token = newToken();
    const failure = joins.listen(this.settings.profile, place.address, place.port, bitsOf(allowed), {
      token,
      ipv6Only: inherited?.ipv6Only ?? (flags & LISTEN_IPV6_ONLY) !== 0,
      backlog: backlog >= 1 ? backlog : 0,
      credential: isFedByPrimary ? channelDescriptor() : handle.fd,
      shared: place.isShared,
    });
    if (failure) return failure;
    this.token = token;
    joinListeners.set(token, this);
    return undefined;
  }

  private open(): void {
    const { address, port, isShared } = this.place;
    const failure = this.token === undefined ? this.register() : undefined;
    const status = failure
      ? { ...this.status, shmFailure: failure }
      : joins.openListener(this.token as number);
    if (debug.enabled && JSON.stringify(status) !== JSON.stringify(this.status))
      debug('listening on %s port %d: %j', address, port, status);
    this.status = status;
    const { onShm, shmFailure } = status;
    if (onShm && !isShared) addOwnPlace(address, port);
    // Clients would see only that nothing listens.
    if (shmFailure?.cause === Cause.BadDirectory)
      warnOnce('SDP_BAD_DIRECTORY', reasonFor(shmFailure).message);
    // A directory may yet be made, or a descriptor come free. By then a path may be another server's.
    clearTimeout(this.retry);
    if (shmFailure && !this.isOnPath) this.retry = setTimeout(() => this.open(), RETRY_MS).unref();
  }

  /** Call it whenever Node has set the handle's accept callback, which it does for each server that takes the handle. */
  serve(server: NodeServer): void {
    const { handle } = this;
    this.deliver = (handle.onconnection as Listener['deliver']).bind(handle);
    handle.onconnection = (status, client) => {
      if (status === 0 && (isTcpHandle(client) || isPipeHandle(client))) this.accept(client, joins.answer);
      else this.deliver(status, client);
    };
    if (this.server) liveServers.delete(this.server);
    this.server = server;
    if (this.isOnPath) return;
    liveServers.add(server);
    becomeVisible();
  }

  /** A connection has been dialled directly. */
  onEvent(): void {
    const client = newTcpHandle();
    const fd = client ? native.openPlaceholder() : errno('EMFILE');
    if (!client || fd < 0) {
      client?.close();
      this.scope.runInAsyncScope(this.deliver, undefined, fd, client as Handle);
      return;
    }
    client.open(fd);
    markDirect(client);
    this.scope.runInAsyncScope(this.accept, this, client, joins.acceptDirect);
  }

  private accept(client: TcpHandle, begin: typeof joins.answer): void {
    const { settings, deliver } = this;
    const token = newToken();
    const outcome =
      this.token === undefined ? undefined : begin(client.fd, settings.profile, token, this.token);
    if (outcome === JoinOutcome.KeyFetch) {
      client.close();
      return;
    }
    const mayUseTcp = this.mayUseTcp && begin === joins.answer;
    const tracked = trackHandle(client);
    tracked.acceptor = this;
    if (typeof outcome !== 'number') {
      this.answerFailure = outcome;
      if (!mayUseTcp) {
        turnAway(client);
        return;
      }
      if (outcome?.mayJoinLater && !this.isOnPath) {
        tracked.join = Join.later(
          token,
          client,
          settings,
          outcome.cause === NO_OFFER.cause ? NO_OFFER : outcome,
        );
        watchForTls(client);
      }
      deliver(0, client);
      return;
    }
    this.answerFailure = undefined;
    const isWorthWaiting = outcome !== JoinOutcome.Offered || !mayUseTcp;
    const join = new Join(token, client, settings, isWorthWaiting ? undefined : NO_OFFER);
    tracked.join = join;
    watchForTls(client);
    if (!isWorthWaiting) {
      deliver(0, client);
      return;
    }
    const isRequired = outcome === JoinOutcome.Required;
    this.held.add(join, client, this.longestHold(outcome, mayUseTcp), (isWanted) => {
      const isOfUse = join.hasJoined || (mayUseTcp && (!isRequired || join.mayStillJoin));
      if (isWanted && isOfUse) return deliver(0, client);
      join.close();
      turnAway(client);
    });
  }

  private longestHold(outcome: JoinOutcome, mayUseTcp: boolean): number {
    const { fallbackDelay, cmAcceptTimeout } = this.settings.options;
    if (outcome === JoinOutcome.Required) return TRIES_AWAITED * cmMilliseconds(cmAcceptTimeout);
    if (!mayUseTcp) return cmMilliseconds(cmAcceptTimeout);
    const isAwaited = outcome === JoinOutcome.Awaited && fallbackDelay > 0;
    return isAwaited ? Math.max(fallbackDelay, PATIENT_CLIENT_MS) : fallbackDelay;
  }

  /** Node has made `socket` of a connection that this has delivered. */
  onConnection(socket: NodeSocket, client: Handle): void {
    const tracked = trackHandle(client);
    const { join } = tracked;
    tracked.socket = socket;
    if (join) join.socket = socket;
    const why = join && join.failure !== NO_OFFER ? join.reason : this.whyNoJoin();
    onEstablished(socket, join?.transport ?? (this.isOnPath ? 'ipc' : 'tcp'), join, why);
    // An offer from another host may come after the accept, and its outcome is then warned of.
    const isKnown = !join?.mayStillJoin || join.isUnanswered;
    if (why && isKnown && this.settings.options.warnOnFallback && !this.isOnPath) warnOfAccepted(socket, why);
  }

  private whyNoJoin(): FallbackReason | undefined {
    const failure = this.answerFailure;
    if (failure && failure.cause !== Cause.ClientUsedTcp) return reasonFor(failure);
    // On a Unix path, a client without SDP is the usual kind.
    if (this.isOnPath || this.place.transports[0] === 'tcp') return undefined;
    return this.refusal?.reason ?? this.whyNotOnRdma ?? reasonFor(NO_OFFER);
  }

  /** Set if the host has RDMA, and something about this port keeps it off that. */
  private get whyNotOnRdma(): FallbackReason | undefined {
    const failure = this.status.rdmaFailure;
    if (this.isTiedToDevice && this.place.transports.includes('rdma')) return reason('SDP_SHARED_PORT');
    if (failure?.cause === Cause.Iwarp) return reasonFor(failure);
    return failure?.errno === errno('EADDRINUSE') ? reason('SDP_RDMA_PORT_TAKEN') : undefined;
  }

  /** Set while SDP is allowed, and no transport of it listens. */
  get refusal(): Refusal | undefined {
    const { onShm, shmFailure, rdmaFailure } = this.status;
    if (onShm || this.place.transports[0] === 'tcp') return undefined;
    if (unavailable) return { status: errno('ENOTSUP'), reason: unavailable };
    if (shmFailure && !this.status.onRdma) return { status: shmFailure.errno, reason: reasonFor(shmFailure) };
    // A clash with a sibling that is starting or dying is over in a moment.
    if (this.place.isShared && rdmaFailure?.errno === errno('EADDRINUSE')) return undefined;
    const why = this.whyNotOnRdma ?? (rdmaFailure && reasonFor(rdmaFailure));
    return why && { status: rdmaFailure?.errno ?? errno('ENOTSUP'), reason: why };
  }

  get transports(): Transport[] {
    // A device may have come or gone.
    if (this.token !== undefined && !this.isOnPath) this.open();
    const transports: Transport[] = this.status.onShm ? ['shm'] : [];
    if (this.status.onRdma) transports.push('rdma');
    if (this.mayUseTcp) transports.push(this.isOnPath ? 'ipc' : 'tcp');
    return transports;
  }

  /** Also for a handle that goes on listening for someone else. */
  close(): void {
    if (listeners.get(this.handle) !== this) return;
    listeners.delete(this.handle);
    if (this.server) liveServers.delete(this.server);
    clearTimeout(this.retry);
    deleteOwnPlace(this.place.address, this.place.port);
    if (this.place.isShared) this.drain(LONGEST_DRAIN_MS);
    else {
      this.withdraw();
      this.held.drop();
    }
  }

  /** On a shared port, another server would have taken the connections that this one has begun. So they are delivered. */
  private drain(millisecondsLeft: number): void {
    const { server, token } = this;
    const isDialled = token !== undefined && joins.drainListener(token);
    if (!server || millisecondsLeft <= 0 || (!isDialled && this.held.isEmpty)) {
      this.held.releaseAll();
      this.withdraw();
      return;
    }
    // Its 'close' waits, as for an open connection.
    server._connections++;
    setTimeout(() => {
      this.drain(millisecondsLeft - DRAIN_CHECK_MS);
      server._connections--;
      server._emitCloseIfDrained();
    }, DRAIN_CHECK_MS);
  }

  private withdraw(): void {
    if (this.token === undefined) return;
    joins.closeListener(this.token);
    joinListeners.delete(this.token);
    this.token = undefined;
  }
}
