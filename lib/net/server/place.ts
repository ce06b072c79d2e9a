// Where a handle listens, and which transports are allowed there.
import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { absolutePath } from '../../config/unix-path.js';
import { type Endpoint, native } from '../../platform/binding.js';
import type { ListenArguments, TcpHandle } from '../../platform/node-internals.js';
import { unavailable } from '../../platform/node-support.js';

export interface Place {
  /** An IP address, or the absolute path of a socket file, whose `port` is 0. */
  address: string;
  port: number;
  /** For a socket file, 'tcp' stands for the kernel's own socket, which is always allowed. */
  transports: readonly string[];
  args: ListenArguments;
  /** Whether the server did not bind it for itself alone: a cluster's, one with reusePort, or an inherited one. */
  isShared: boolean;
}

/** Undefined for a Unix socket that SDP has no part in. */
export function placeOf(
  handle: TcpHandle,
  settings: Settings,
  args: ListenArguments,
  isShared: boolean,
): Place | undefined {
  const [named, asked] = args;
  if (Reflect.has(handle, 'getsockname')) {
    const { address, port } = endpointOf(handle);
    // Rules see the port that was asked for, even 0.
    const isAsked = typeof asked === 'number' && asked >= 0;
    const transports = transportsFor(settings, 'server', address, isAsked ? asked : port, isAsked && !named);
    return { address, port, transports, args, isShared };
  }
  if (!settings.options.unixPaths || unavailable) return undefined;
  const path = named ?? (handle.fd >= 0 ? native.describeListener(handle.fd).path : '');
  const address = absolutePath(settings, path);
  return address ? { address, port: 0, transports: ['shm', 'tcp'], args, isShared } : undefined;
}

function endpointOf(handle: TcpHandle): Endpoint {
  const endpoint: Endpoint = { address: '::', family: 'IPv6', port: 0 };
  handle.getsockname(endpoint);
  return endpoint;
}
