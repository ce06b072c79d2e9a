// Ties what sdp-net keeps for a connection to the life of its handle. The socket's own end would not do: one that is
// sent to another process is never destroyed, and a client gets a new handle for each address that it tries.
import { forgetSocket } from '../observe/traffic.js';
import { type Handle, type NodeSocket, streamBeneath } from '../platform/node-internals.js';
import type { Join } from './join.js';

/** It is one member of the handle, since each that is added takes time from every connection. */
export class HandleState {
  socket: NodeSocket | undefined;
  join: Join | undefined;
  /** That which accepted the connection, and may have closed since. */
  acceptor: { onConnection(socket: NodeSocket, handle: Handle): void } | undefined;
}

const kState = Symbol('sdp-net handle');

export const peekHandle = (handle: Handle) => handle[kState] as HandleState | undefined;
const joinOf = (handle: Handle) => peekHandle(handle)?.join;
export const joinBeneath = (socket: NodeSocket) =>
  socket._handle ? joinOf(streamBeneath(socket._handle)) : undefined;

function close(this: Handle, callback?: () => void): void {
  const { socket, join } = this[kState] as HandleState;
  if (socket && !socket._handle) forgetSocket(socket);
  const holder = join?.close();
  // libuv, too, cancels a connect just before it reports the close.
  const onClosed = holder
    ? () => {
        holder.onCancel?.();
        callback?.();
      }
    : callback;
  Object.getPrototypeOf(this).close.call(this, onClosed);
}

/** For a handle of the kernel's own socket. */
export function trackHandle(handle: Handle): HandleState {
  const known = peekHandle(handle);
  if (known) return known;
  const state = new HandleState();
  handle[kState] = state;
  handle.close = close;
  return state;
}
