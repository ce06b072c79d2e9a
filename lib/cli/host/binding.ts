// Sockets of other processes and network namespaces. native/addon/host_sockets.cc defines these functions.
import { loadError, native } from '../../platform/binding.js';
import { codedError, errnoError } from '../../platform/errors.js';

export interface TcpSocket {
  /** The kernel's own name for it. */
  cookie: number;
  listens: boolean;
  localAddress: string;
  localPort: number;
  remoteAddress: string;
  remotePort: number;
  /** These two are 0 unless a process holds it. */
  inode: number;
  uid: number;
  /** These two count both directions. A message is a segment with data. */
  bytes: number;
  messages: number;
}

/** A `namespace` is a file of /proc/PID/ns, or '' for this process's own. A descriptor may be a negative errno. */
interface HostSockets {
  /** To an abstract Unix name. */
  connectIn(namespace: string, name: string): number;
  /** A descriptor for openTcpSockets(), or for closedTcpSockets() if it `followsClosings`. */
  openDiag(namespace: string, followsClosings: boolean): number;
  /** Undefined if the kernel has no sock_diag for TCP. */
  openTcpSockets(diag: number): TcpSocket[] | undefined;
  /** Those that have closed since the last call. */
  closedTcpSockets(diag: number): TcpSocket[];
  userName(uid: number): string | undefined;
}

export const hostSockets = native as unknown as HostSockets;

export function requireAddon(command: string): void {
  if (loadError) throw codedError('ENOTSUP', `${command} needs sdp-net's addon: ${loadError.message}`);
}

export function checked(fd: number, syscall: string): number {
  if (fd < 0) throw errnoError(fd, syscall);
  return fd;
}
