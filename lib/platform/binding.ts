// The native addon, loaded once for each thread. native/addon/binding.cc defines these functions.
import { loadAddon } from './addon.js';
import type { NativeStats } from './counters.js';
import { type Cause, Event, type Fabric, type Screening } from './enums.js';
import type { Device, NativeInfo } from './native-info.js';

export { Cause, Event, Fabric } from './enums.js';

export interface Failure {
  cause: Cause;
  /** Negative, as Node's are. */
  errno: number;
  detail: string;
}

export interface Endpoint {
  address: string;
  family: 'IPv4' | 'IPv6';
  port: number;
}

export type Limits = Record<'memoryLimit' | 'maxLargeSockets' | 'maxBacklog', number>;
export type Profile = { readonly opaque: unique symbol };

export interface Binding {
  start(callback: typeof dispatch, shared: typeof memory): void;
  getLimits(): Limits;
  setTiming(spinMicroseconds: number, exitLinger: number): void;
  devices(): Device[] | Failure;
  /** It also has `established` and `fallbacks`. */
  stats(): NativeStats;
  reservePort(fd: number): void;

  /** A negative `limit` is none. */
  dial(
    fabric: Fabric,
    profile: Profile,
    address: string,
    port: number,
    localAddress: string,
    localPort: number,
    limit: number,
    probe: boolean,
    /** The key that the listener must sign with, or the TCP port from which one will be asked for. */
    proof?: Uint8Array | number,
  ): number | Failure;
  listen(
    fabric: Fabric,
    profile: Profile,
    address: string,
    port: number,
    ipv6Only: boolean,
    backlog: number,
    credential: number,
    shared: boolean,
    mayUseTcp: boolean,
  ): number | Failure;
  /** Stops a listener that shares its port. If true, it has connections still to report, and then Event.End. */
  drain(id: number): boolean;
  /** False while none of a listener's addresses has a device. */
  isReachable(id: number): boolean;
  setBacklog(id: number, backlog: number): void;
  /** Whether an accepted TCP socket is a standby link. If so, the thread that expects it now has a copy. */
  claimLink(fd: number): boolean;
  /** Answers an accepted TCP socket that has only come for the listener's key. */
  screen(id: number, fd: number): Screening;
  /** Once for each id, which is free again after Event.Closed. */
  close(id: number, reset: boolean): void;
  /** The same, for a stream that drops bytes which were never offered. Its peer sees a reset. */
  closeTruncated(id: number): void;
  setReferenced(id: number, referenced: boolean): void;

  setConsumed(id: number): void;
  setReading(id: number, reading: boolean): void;
  read(id: number, into: Uint8Array): number;
  readToScratch(id: number, size: number): void;
  /** The count taken, or an errno. If it is short, Event.WriteReady follows. */
  write(id: number, bytes: Uint8Array, offset: number): number;
  /** The same for the stage's first `size` bytes. */
  writeStage(id: number, size: number): number;
  /** 1 if the stream will take up to `most` bytes from the stage at endBatch(), which gives 0 or an errno. */
  beginBatch(id: number, most: number): number;
  endBatch(id: number, size: number): number;
  /** Half close. Event.WriteReady follows. */
  end(id: number): void;
  /** Asks for one Event.Deferred, before the next immediates. */
  defer(id: number): void;
  setKeepAlive(id: number, milliseconds: number): void;
  address(id: number, ofPeer: boolean): Endpoint;
  info(id: number): NativeInfo;
}

export interface Receiver {
  onEvent(event: Event, value: number | Failure): void;
}

/** Who gets the events of each native id. */
export const receivers: (Receiver | undefined)[] = [];

function dispatch(id: number, event: Event, value: number | Failure): void {
  const receiver = receivers[id];
  if (event === Event.Closed) receivers[id] = undefined;
  receiver?.onEvent(event, value);
}

/** Changes with each callback and each turn of the loop. */
export const turn = new Uint32Array(new ArrayBuffer(4));
export const scratch = Buffer.allocUnsafeSlow(64 * 1024);
/** Its pages take memory only once a write has reached them. */
export const stage = Buffer.allocUnsafeSlow(1280 * 1024);
/** During a batch, how much of the stage holds whole writes. */
export const stageLength = new Uint32Array(new ArrayBuffer(4));
const memory = { turn, scratch, stage, stageLength };

const loaded = loadAddon<Binding>((addon) => addon.start(dispatch, memory));
/** Why there is no addon. Then `native` must not be used, and everything runs on TCP. */
export const loadError = loaded instanceof Error ? loaded : undefined;
// V8 keeps the addon's many exports in a hash table. In a copy, each call goes straight to its function.
export const native = Object.fromEntries(Object.entries(loaded)) as Binding;
