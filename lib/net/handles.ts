// Ties what sdp-net keeps for a connection to the life of its handle. The socket's own end would not do: one that is
// sent to another process is never destroyed, and a client gets a new handle for each address that it tries.
import { forgetSocket } from '../observe/traffic.js';
import { type Handle, type NodeSocket, streamBeneath } from '../platform/node-internals.js';
import type { Join } from './join.js';

const kSocket = Symbol('sdp-net socket');
const kJoin = Symbol('sdp-net join');

export const socketOf = (handle: Handle) => handle[kSocket] as NodeSocket | undefined;
export const joinOf = (handle: Handle) => handle[kJoin] as Join | undefined;
export const joinBeneath = (socket: NodeSocket) =>
  socket._handle ? joinOf(streamBeneath(socket._handle)) : undefined;

function close(this: Handle, callback?: () => void): void {
  const socket = socketOf(this);
  if (socket && !socket._handle) forgetSocket(socket);
  const holder = joinOf(this)?.close();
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
export function trackHandle(handle: Handle, socket: NodeSocket | undefined): void {
  if (!(kSocket in handle)) {
    handle[kJoin] = undefined;
    handle.close = close;
  }
  handle[kSocket] = socket;
}

/** For a tracked handle. */
export function setJoin(handle: Handle, join: Join | undefined): void {
  handle[kJoin] = join;
}
