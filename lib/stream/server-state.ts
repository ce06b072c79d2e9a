// What sdp-net knows of each listening handle. It is kept by handle, since one server can take that over from another.
import type { NodeServer } from '../platform/node-internals.js';
import type { Transport } from '../platform/types.js';

export const listeners = new WeakMap<object, { readonly transports: Transport[] }>();

/** Not by `server.transports`, which the program may have assigned to. */
export function transportsOf(server: NodeServer): Transport[] {
  const handle = server._handle;
  if (!handle) return [];
  return listeners.get(handle)?.transports ?? ['getsockname' in handle ? 'tcp' : 'ipc'];
}
