// Joining SDP on a kernel's connection. native/addon/joins.cc defines these functions.
// A `token` names one connection in events. An `address` may be the absolute path of a socket file, with port 0.
import { type Failure, native, type Profile } from './binding.js';
import type { Carrier, JoinEvent, JoinOutcome, Route } from './enums.js';
import { TokenTable } from './token-table.js';
import type { SdpInfo, Transport } from './types.js';

export { JoinEvent, JoinOutcome, Route } from './enums.js';

// In the order of Carrier.
const TRANSPORTS = ['shm', 'rdma', 'tcp'] as const;

/** As the addon takes a list of transports. */
export const bitsOf = (transports: readonly string[]): number =>
  transports.reduce((bits, name) => bits | (1 << TRANSPORTS.indexOf(name as 'tcp')), 0);

export interface ListenOptions {
  token: number;
  ipv6Only: boolean;
  /** 0 for the most that is allowed. */
  backlog: number;
  /** A descriptor that shows the port's other listeners that this one has it too. */
  credential: number;
  shared: boolean;
}

export interface ListenerStatus {
  onShm: boolean;
  onRdma: boolean;
  shmFailure?: Failure;
  rdmaFailure?: Failure;
}

interface Joins {
  /** Installs the hooks. Events come from the loop, with no async context, and never keep it alive. */
  startJoins(callback: typeof dispatch): Failure | undefined;
  /** Delivers this thread's pending events now. */
  pollJoins(): void;

  /** Lets clients find a listener, once openListener() has been called. */
  listen(
    profile: Profile,
    address: string,
    port: number,
    allowed: number,
    options: ListenOptions,
  ): Failure | undefined;
  /** Starts each transport that does not listen yet. */
  openListener(token: number): ListenerStatus;
  /** Takes no more direct dials. True while any that it has answered are still to come. */
  drainListener(token: number): boolean;
  closeListener(token: number): void;

  findRoute(profile: Profile, address: string, port: number, allowed: number): Route | Failure;
  /** This thread's next connect(2) takes that route. Call connectOutcome() right after that. */
  expectConnect(profile: Profile, token: number, route: Route, needsSdp: boolean): void;
  connectOutcome(): JoinOutcome | Failure;
  /** In place of those two, after a connect for which findRoute() has just given Route.WhenBusy or `mayJoinLater`. */
  joinWhenBusy(fd: number, profile: Profile, token: number, reason: Failure['cause']): void;
  /** Takes up the offer for an accepted socket. */
  answer(fd: number, profile: Profile, token: number, listener: number): JoinOutcome | Failure;
  /** Gives a placeholder the listener's next connection that was dialled directly. */
  acceptDirect(fd: number, profile: Profile, token: number, listener: number): JoinOutcome | Failure;
  /** Joins again on a socket that has come from another thread or process, whose pid is `sender`. */
  adopt(fd: number, profile: Profile, token: number, sender: number): JoinOutcome | Failure;
  /** Gives `token` an event whenever an operator asks for the report of this thread. takeAsker() then has its socket. */
  reportToOperators(thread: number, token: number): void;
  /** A descriptor, or -1. */
  takeAsker(): number;
  /** These bytes are written next, and stay unchanged until that is done. So the peer may read them in place. */
  lend(fd: number, bytes: Uint8Array): void;
  /** Its result writes the first `size` bytes of `stage`, which the caller keeps alive, and says how many were taken. */
  writerOf(stage: Uint8Array): (fd: number, size: number) => number;
  joinedInfo(
    fd: number,
  ): Omit<SdpInfo, 'transport' | 'cmResponseTimeout' | 'maxCmRetries' | 'cmAcceptTimeout'> | undefined;
}

export const joins = native as unknown as Joins;

export interface JoinListener {
  onEvent(event: JoinEvent, transport: Transport, failure: Failure | undefined): void;
}

/** Who gets the events of each token. */
export const joinListeners = new TokenTable<JoinListener>();
export const newToken = (): number => joinListeners.newToken();

function dispatch(token: number, event: JoinEvent, carrier: Carrier, failure?: Failure): void {
  joinListeners.get(token)?.onEvent(event, TRANSPORTS[carrier], failure);
}

/** Call it once. After a failure, no connection can join. */
export const hookNode = (): Failure | undefined => joins.startJoins(dispatch);
