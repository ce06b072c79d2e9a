// The native addon, loaded once for each thread. native/addon/binding.cc defines these functions.
import { join } from 'node:path';
import type { NativeStats } from './counters.js';
import type { Options } from './options/table.js';
import type { Device, NativeInfo } from './types.js';

export type SdpTransport = 'shm' | 'rdma';
export const FABRIC = { shm: 0, rdma: 1 } as const;

export enum Event {
  Connected,
  DialFailed,
  Accepted,
  Readable,
  End,
  ReadFailed,
  Writable,
  ShutDown,
  Resized,
  Pinged,
  Closed,
}

export enum Cause {
  None,
  NotBuilt,
  NoLibrary,
  NoDevice,
  NoRoute,
  NoListener,
  Timeout,
  OtherUser,
  LockedMemory,
  MemoryLimit,
  Busy,
  System,
  Broken,
  Protocol,
}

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

export type Limits = Pick<Options, 'memoryLimit' | 'maxLargeSockets' | 'maxBacklog'>;
export type Profile = { readonly opaque: unique symbol };

export interface Binding {
  start(callback: typeof dispatch, turn: Uint32Array, scratch: Uint8Array, stage: Uint8Array): void;
  createProfile(options: Options): Profile;
  setLimits(memoryLimit: number, maxLargeSockets: number, maxBacklog: number, override: boolean): void;
  getLimits(): Limits;
  setTiming(spinMicroseconds: number, exitLinger: number): void;
  devices(): Device[] | Failure;
  stats(): NativeStats;
  reservePort(fd: number): void;

  /** A negative `limit` is none. */
  dial(
    fabric: number,
    profile: Profile,
    address: string,
    port: number,
    localAddress: string,
    localPort: number,
    limit: number,
    probe: boolean,
  ): number | Failure;
  listen(
    fabric: number,
    profile: Profile,
    address: string,
    port: number,
    ipv6Only: boolean,
    backlog: number,
  ): number | Failure;
  /** Once for each id, which is free again after Event.Closed. */
  close(id: number, reset: boolean): void;
  setReferenced(id: number, referenced: boolean): void;

  setConsumed(id: number): void;
  setReading(id: number, reading: boolean): void;
  read(id: number, into: Uint8Array): number;
  readToScratch(id: number): void;
  readBlock(id: number, size: number): ArrayBuffer | undefined;
  /** The count taken, or an errno. If it is short, Event.Writable follows. */
  write(id: number, bytes: Uint8Array, offset: number): number;
  /** 0, an errno, or 1 if the writer should now wait. `holding` says that more is being held back. */
  pushStage(id: number, size: number, holding: boolean): number;
  awaitWritable(id: number): void;
  shutDown(id: number): void;
  ping(id: number): void;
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
export const stage = Buffer.allocUnsafeSlow(64 * 1024);

function load(): Binding | Error {
  if (process.platform !== 'linux') return new Error(`SDP needs Linux, and this is ${process.platform}`);
  try {
    // Not require(): a test runner that resets its modules would hand this copy an addon that another has started.
    const loading = { exports: {} as Binding };
    process.dlopen(loading, require('node-gyp-build').path(join(__dirname, '..')));
    const addon = loading.exports;
    addon.start(dispatch, turn, scratch, stage);
    return addon;
  } catch (error) {
    return error as Error;
  }
}

const loaded = load();
/** Why there is no addon. Then `native` must not be used, and everything runs on TCP. */
export const loadError = loaded instanceof Error ? loaded : undefined;
export const native = loaded as Binding;
