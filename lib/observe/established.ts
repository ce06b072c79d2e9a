// Records each connection, and each later change of its transport.
import { debug, fallbackChannel, transportChangeChannel } from '../platform/channels.js';
import type { NodeSocket } from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import type { Transport } from '../platform/types.js';
import { type SdpConnection, stateOf } from '../stream/socket-state.js';
import { countOutcome, liveSockets } from './registry.js';
import { becomeVisible } from './stat/answer.js';
import { logOpened } from './traffic-log.js';

/** A connection on a Unix socket is neither counted nor listed, though its reason is. */
export function onEstablished(
  socket: NodeSocket,
  transport: Transport,
  connection: SdpConnection | undefined,
  reason: FallbackReason | undefined,
): void {
  const state = stateOf(socket);
  state.transport = transport;
  state.connection = connection;
  state.fallbackReason = reason;
  if (transport !== 'ipc') list(socket);
  countOutcome(connection?.mayStillJoin ? undefined : transport, reason?.code);
  if (debug.enabled) debug('%s established on %s %s', state.role, transport, reason?.message ?? '');
  if (reason) onFallback(socket, reason);
}

/** The stream has joined SDP after it was established, or has left SDP for `reason`. */
export function onTransportChange(
  socket: NodeSocket,
  to: Transport,
  reason: FallbackReason | undefined,
): void {
  const state = stateOf(socket);
  const from = state.transport;
  state.transport = to;
  state.fallbackReason = reason;
  if (from === 'ipc') list(socket);
  countOutcome(undefined, reason?.code);
  if (debug.enabled) debug('%s moved from %s to %s %s', state.role, from, to, reason?.message ?? '');
  if (reason) onFallback(socket, reason);
  if (transportChangeChannel.hasSubscribers) transportChangeChannel.publish({ socket, from, to });
  socket.emit('transportchange', { from, to });
  state.above?.emit('transportchange', { from, to });
}

function list(socket: NodeSocket): void {
  liveSockets.add(socket);
  logOpened(socket);
  becomeVisible();
}

function onFallback(socket: NodeSocket, reason: FallbackReason): void {
  if (fallbackChannel.hasSubscribers) fallbackChannel.publish({ socket, reason });
}
