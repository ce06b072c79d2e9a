// SDP for one listening handle, as long as that lives: it is announced, and the offer for each connection that it
// accepts is answered before the program sees the connection.
import type { Settings } from '../../config/settings.js';
import { onEstablished } from '../../observe/established.js';
import { warnOfAccepted } from '../../observe/fallback-warnings.js';
import { liveServers } from '../../observe/registry.js';
import { becomeVisible } from '../../observe/stat/answer.js';
import { Cause, type Failure } from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import { errno } from '../../platform/errors.js';
import { joins, newToken } from '../../platform/joins.js';
import {
  type Handle,
  isPipeHandle,
  isTcpHandle,
  type NodeServer,
  type NodeSocket,
  type TcpHandle,
} from '../../platform/node-internals.js';
import { unavailable } from '../../platform/node-support.js';
import { type FallbackReason, reason, reasonFor } from '../../platform/reasons.js';
import { clearTimeout, setTimeout } from '../../platform/timers.js';
import type { Transport } from '../../platform/types.js';
import { warnOnce } from '../../platform/warn.js';
import { listeners } from '../../stream/server-state.js';
import { watchForTls } from '../../stream/tls-above.js';
import { joinOf, setJoin, trackHandle } from '../handles.js';
import { cmMilliseconds, Join } from '../join.js';
import { addOwnPlace, deleteOwnPlace } from '../own-places.js';
import { findRdma, type RdmaFailure, type RdmaListener, reasonForRdma } from '../rdma.js';
import { HeldConnections } from './held.js';
import type { Place } from './place.js';

const RETRY_MS = 2000;

export interface Refusal {
  /** The errno with which listening fails, if TCP is not allowed. */
  status: number;
  reason: FallbackReason;
}

export const listenerOf = (handle: object | null) => listeners.get(handle as object) as Listener | undefined;

const kListener = Symbol('sdp-net listener');

/** That which accepted a connection, and may have closed since. */
export const acceptorOf = (client: Handle) => client[kListener] as Listener | undefined;

/** A Unix socket has no reset. */
function turnAway(client: TcpHandle): void {
  if (isTcpHandle(client)) client.reset(() => {});
  else (client as Handle).close();
}

export class Listener {
  private readonly isOnPath: boolean;
  private readonly mayUseTcp: boolean;
  private readonly held: HeldConnections;
  private server: NodeServer | undefined;
  private announcement: number | undefined;
  private shmFailure: Failure | undefined;
  private rdmaFailure: RdmaFailure | undefined;
  private retry: NodeJS.Timeout | undefined;
  /** Why the connection that is being delivered has no offer to wait for. */
  private answerFailure: Failure | undefined;

  /** `rdma` is given if RDMA had a say in the choice of the port. */
  constructor(
    private readonly handle: TcpHandle,
    private readonly settings: Settings,
    private readonly place: Place,
    public rdma: RdmaListener | undefined,
  ) {
    this.isOnPath = !('getsockname' in handle);
    this.mayUseTcp = place.transports.includes('tcp');
    const { fallbackDelay, cmAcceptTimeout } = settings.options;
    this.held = new HeldConnections(handle, this.mayUseTcp ? fallbackDelay : cmMilliseconds(cmAcceptTimeout));
    listeners.set(handle, this);
    const { close } = handle;
    handle.close = (callback) => {
      this.close();
      close.call(handle, callback);
    };
    if (!unavailable) this.open();
  }

  private open(): void {
    const { transports } = this.place;
    if (transports.includes('shm') && this.announcement === undefined) this.announce();
    if (transports.includes('rdma') && !this.rdma) this.listenOnRdma();
    // A directory may yet be made, a descriptor come free, or a device appear. By then a path may be another server's.
    const mayMend = this.shmFailure ? !this.isOnPath : this.rdmaFailure?.cause === Cause.NoDevice;
    if (mayMend) this.retry = setTimeout(() => this.open(), RETRY_MS).unref();
  }

  private announce(): void {
    const { address, port } = this.place;
    const id = joins.announce(this.settings.profile, address, port);
    const failure = typeof id === 'number' ? undefined : id;
    if (debug.enabled && (!failure || failure.cause !== this.shmFailure?.cause))
      debug(
        'shm on %s port %d: %s',
        address,
        port,
        failure ? `${Cause[failure.cause]} ${failure.detail}` : 'listening',
      );
    this.shmFailure = failure;
    if (!failure && !this.place.isShared) addOwnPlace(address, port);
    if (!failure) this.announcement = id as number;
    // Clients would see only that nothing listens.
    else if (failure.cause === Cause.BadDirectory) warnOnce('SDP_BAD_DIRECTORY', reasonFor(failure).message);
  }

  private listenOnRdma(): void {
    const rdma = findRdma();
    this.rdmaFailure = 'cause' in rdma ? rdma : undefined;
    if ('cause' in rdma) return;
    this.rdma = rdma.listenBeside(this.handle, this.settings, this.place);
    if (this.server) this.rdma.screen();
  }

  /** Call it whenever Node has set the handle's accept callback, which it does for each server that takes the handle. */
  serve(server: NodeServer): void {
    const { handle } = this;
    const deliver = handle.onconnection as NonNullable<TcpHandle['onconnection']>;
    handle.onconnection = (status, client) => {
      if (status === 0 && (isTcpHandle(client) || isPipeHandle(client))) this.accept(client, deliver);
      else deliver.call(handle, status, client);
    };
    this.rdma?.screen();
    if (this.server) liveServers.delete(this.server);
    this.server = server;
    if (this.isOnPath) return;
    liveServers.add(server);
    becomeVisible();
  }

  private accept(client: TcpHandle, deliver: (status: number, client: Handle) => void): void {
    const { settings, mayUseTcp } = this;
    const token = newToken();
    const outcome =
      this.announcement === undefined ? undefined : joins.answer(client.fd, settings.profile, token);
    trackHandle(client, undefined);
    client[kListener] = this;
    if (typeof outcome !== 'number') {
      this.answerFailure = outcome;
      if (mayUseTcp) deliver.call(this.handle, 0, client);
      else turnAway(client);
      return;
    }
    const join = new Join(token, client, settings);
    setJoin(client, join);
    watchForTls(client);
    this.held.add(join, client, (isWanted) => {
      if (isWanted && (mayUseTcp || join.hasJoined)) return deliver.call(this.handle, 0, client);
      join.close();
      turnAway(client);
    });
  }

  /** Node has made `socket` of a connection that this has delivered. */
  onConnection(socket: NodeSocket, client: Handle): void {
    trackHandle(client, socket);
    const join = joinOf(client);
    if (join) join.socket = socket;
    const why = join ? join.reason : this.whyNoJoin();
    onEstablished(socket, join?.transport ?? (this.isOnPath ? 'ipc' : 'tcp'), join, why);
    if (why && this.settings.options.warnOnFallback && !this.isOnPath) warnOfAccepted(socket, why);
  }

  private whyNoJoin(): FallbackReason | undefined {
    const failure = this.answerFailure;
    if (failure && failure.cause !== Cause.ClientUsedTcp) return reasonFor(failure);
    // On a Unix path, a client without SDP is the usual kind.
    if (this.isOnPath || this.place.transports[0] === 'tcp') return undefined;
    return this.refusal?.reason ?? this.rdma?.whyTcp ?? reason('SDP_CLIENT_USED_TCP');
  }

  /** Set while SDP is allowed, and no transport of it listens. */
  get refusal(): Refusal | undefined {
    if (this.announcement !== undefined || this.place.transports[0] === 'tcp') return undefined;
    if (unavailable) return { status: errno('ENOTSUP'), reason: unavailable };
    const ofRdma = this.rdma?.refusal;
    if (this.rdma && !ofRdma) return undefined;
    const failure = this.shmFailure ?? this.rdmaFailure;
    return failure ? { status: failure.errno, reason: reasonForRdma(failure) } : ofRdma;
  }

  get transports(): Transport[] {
    const transports: Transport[] = this.announcement === undefined ? [] : ['shm'];
    if (this.rdma?.isListening) transports.push('rdma');
    if (this.mayUseTcp) transports.push(this.isOnPath ? 'ipc' : 'tcp');
    return transports;
  }

  /** Also for a handle that goes on listening for someone else. */
  close(): void {
    if (listeners.get(this.handle) !== this) return;
    listeners.delete(this.handle);
    if (this.server) liveServers.delete(this.server);
    clearTimeout(this.retry);
    if (this.announcement !== undefined) joins.withdraw(this.announcement);
    this.announcement = undefined;
    deleteOwnPlace(this.place.address, this.place.port);
    if (this.place.isShared) this.held.finishSoon();
    else this.held.drop();
  }
}
