// Sockets that come from another process or thread. One that was on SDP returned to TCP before it was sent, and joins
// again here. Any other is left as it is.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import net from 'node:net';
import { transportsFor } from '../config/choice.js';
import { settingsFor } from '../config/configure.js';
import { onEstablished } from '../observe/established.js';
import { Cause, type Failure } from '../platform/binding.js';
import { kAdopted } from '../platform/copies.js';
import { errno } from '../platform/errors.js';
import { joins, newToken } from '../platform/joins.js';
import {
  HANDLE_MESSAGE,
  type Handle,
  type HandleMessage,
  isTcpHandle,
  kOwner,
  type NodeSocket,
  undeliveredHandles,
} from '../platform/node-internals.js';
import { kDeserialize } from '../platform/node-modules.js';
import { unavailable } from '../platform/node-support.js';
import { nextTick } from '../platform/timers.js';
import { type SocketState, stateOf } from '../stream/socket-state.js';
import { watchForTls } from '../stream/tls-above.js';
import { trackHandle } from './handles.js';
import { Join } from './join.js';
import { claimSocket } from './socket.js';

const PASSED_ON: Failure = { cause: Cause.PassedOn, errno: errno('ENOTCONN'), detail: '' };

function adopt(handle: Handle | null | undefined, role: SocketState['role'], sender: number): void {
  if (!isTcpHandle(handle) || handle[kAdopted]) return;
  const socket = handle[kOwner] as NodeSocket | undefined;
  if (socket?._handle !== handle) return;
  // The handle is asked, since the socket would keep the answer.
  const server = { address: '', port: 0 };
  if ((role === 'server' ? handle.getsockname(server) : handle.getpeername(server)) !== 0) return;
  const settings = settingsFor(undefined);
  if (transportsFor(settings, role, server.address, server.port)[0] === 'tcp') return;
  const token = newToken();
  const outcome = joins.adopt(handle.fd, settings.profile, token, sender);
  if (typeof outcome !== 'number') return;

  const join = new Join(token, handle, settings, PASSED_ON);
  join.socket = socket;
  handle[kAdopted] = true;
  Object.assign(trackHandle(handle), { socket, join });
  watchForTls(handle);
  claimSocket(socket);
  stateOf(socket).role = role;
  onEstablished(socket, join.transport, join, join.reason);
}

/** It runs before Node's listener, which makes the socket, and so its tick comes before that of 'message'. */
function onHandleMessage(
  sender: number | undefined,
  message: HandleMessage,
  handle: Handle | undefined,
): void {
  if (message.type === 'net.Socket') nextTick(adopt, handle, message.key ? 'server' : 'client', sender ?? 0);
}

export function watchChild(child: ChildProcess): void {
  if (!unavailable)
    child.prependListener(HANDLE_MESSAGE, (sent, handle) => onHandleMessage(child.pid, sent, handle));
}

/** Those that come with a message, from the parent or from a child. */
export function watchForSentSockets(): void {
  subscribe('child_process', (message) => watchChild((message as { process: ChildProcess }).process));
  if (!process.channel) return;
  // It changes when the parent exits, which may be before its last socket has arrived.
  const { ppid } = process;
  (process as NodeJS.EventEmitter).prependListener(HANDLE_MESSAGE, onHandleMessage.bind(null, ppid));
  // Messages arrive while `--import` is still loading this.
  for (const socket of undeliveredHandles()) {
    if (socket instanceof net.Socket) adopt((socket as NodeSocket)._handle, 'server', ppid);
  }
}

/** Those that come from another thread, which Node 26 allows. It changes net.Socket, and so is for the preload. */
export function movedSocketOverlay(base: NodeSocket): object {
  if (!kDeserialize || unavailable) return {};
  const deserialize = base[kDeserialize] as (data: unknown) => void;
  return {
    [kDeserialize as symbol](this: NodeSocket, data: unknown) {
      deserialize.call(this, data);
      adopt(this._handle, 'server', process.pid);
    },
  };
}
