// Joining SDP on a kernel's connection. native/addon/joins.cc defines these functions.
// A `token` names one connection in events. An `address` may be the absolute path of a socket file, with port 0.
import { type Failure, native, type Profile } from './binding.js';
import type { NativeInfo } from './native-info.js';

export enum JoinOutcome {
  /** An event is expected soon. */
  Waiting = 1,
  /** An event may come, and is not worth waiting for. */
  Offered,
}

/** Declined and Left come with a failure. Declined is final, while Joined may follow Left. */
export enum JoinEvent {
  Joined,
  Declined,
  Left,
  Resized,
}

interface Joins {
  /** Installs the hooks. Events come from the loop, with no async context, and never keep it alive. */
  startJoins(callback: typeof dispatch): Failure | undefined;
  /** Delivers this thread's pending events now. */
  pollJoins(): void;
  setSpin(microseconds: number): void;

  /** Tells clients that an offer to this address is worth making. Gives the id for withdraw(). */
  announce(profile: Profile, address: string, port: number): number | Failure;
  withdraw(id: number): void;
  /** Undefined if a listener has announced itself. */
  findAnnouncement(profile: Profile, address: string, port: number): Failure | undefined;

  /** This thread's next connect(2) makes an offer. Call connectOutcome() right after that. */
  expectConnect(profile: Profile, token: number, needsSdp: boolean): void;
  connectOutcome(): JoinOutcome | Failure;
  /** Takes up the offer for an accepted socket. */
  answer(fd: number, profile: Profile, token: number): JoinOutcome | Failure;
  /** Joins again on a socket that has come from another thread or process, whose pid is `sender`. */
  adopt(fd: number, profile: Profile, token: number, sender: number): JoinOutcome | Failure;
  joinedInfo(fd: number): NativeInfo | undefined;
}

export const joins = native as unknown as Joins;

export interface JoinListener {
  onEvent(event: JoinEvent, failure: Failure | undefined): void;
}

/** Who gets the events of each token. */
export const joinListeners = new Map<number, JoinListener>();

// Tokens stay within V8's small integers, which a Map finds fastest.
const TOKEN_COUNT = 2 ** 30;
let lastToken = 0;

export function newToken(): number {
  do lastToken = (lastToken + 1) % TOKEN_COUNT;
  while (joinListeners.has(lastToken));
  return lastToken;
}

function dispatch(token: number, event: JoinEvent, failure?: Failure): void {
  joinListeners.get(token)?.onEvent(event, failure);
}

/** Call it once. After a failure, no connection can join. */
export const hookNode = (): Failure | undefined => joins.startJoins(dispatch);
