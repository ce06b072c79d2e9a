// The native addon, loaded once for each thread. native/addon/binding.cc defines these functions.
import { loadAddon } from './addon.js';
import type { Cause } from './enums.js';
import type { Device, Stats } from './types.js';

export { Cause } from './enums.js';

export interface Failure {
  cause: Cause;
  /** Negative, as Node's are. */
  errno: number;
  detail: string;
  /** The addon goes on following the socket, and tries again once that has been busy. */
  mayJoinLater?: true;
}

export interface Endpoint {
  address: string;
  family: 'IPv4' | 'IPv6';
  port: number;
}

export type Profile = { readonly opaque: unique symbol };

interface Binding {
  getLimits(): Record<'memoryLimit' | 'maxLargeSockets' | 'maxBacklog', number>;
  setSpin(microseconds: number): void;
  devices(): Device[] | Failure;
  stats(): Stats;
  /** Keeps other sockets off the port of one that is bound and never listens. */
  reservePort(fd: number): void;
  /** A descriptor for a connection that was dialled directly, or a negative errno. */
  openPlaceholder(): number;
  /** `path` is empty unless it is bound to a file. */
  describeListener(fd: number): { ipv6Only: boolean; isTiedToDevice: boolean; path: string };
}

const loaded = loadAddon<Binding>();
/** Why there is no addon. Then `native` must not be used, and everything runs on TCP. */
export const loadError = loaded instanceof Error ? loaded : undefined;
// V8 keeps the addon's many exports in a hash table. In a copy, each call goes straight to its function.
export const native = Object.fromEntries(Object.entries(loaded)) as Binding;
