// System calls that Node lacks. native/addon/os_calls.cc defines them. A negative result is an errno.
import { type Endpoint, native } from './binding.js';

export interface Addresses {
  local: Endpoint;
  remote: Endpoint;
}

interface OsCalls {
  /** `path` is empty unless it is bound to a file. */
  describeListener(fd: number): { ipv6Only: boolean; isTiedToDevice: boolean; path: string };
  openMemoryFile(): number;
  openTcpSocket(ipv6: boolean): number;
  /** A new TCP socket, connected to `kept`. Its relayedAddresses() are these, in whichever process asks. */
  openRelayedSocket(local: Endpoint, remote: Endpoint, mapsIpv4: boolean, kept: number): number;
  relayedAddresses(fd: number): Addresses | undefined;
  /** Whether closing it resets the connection. The process's death closes it too. */
  setResetOnClose(fd: number, reset: boolean): void;
  /** At once, where libuv would wait for its loop. */
  shutDownWrites(fd: number): void;
  /** The socket's pending error, which this clears, or 0. */
  takeSocketError(fd: number): number;
}

export const os = native as unknown as OsCalls;
