import { debug, fallbackChannel } from '../platform/channels.js';
import type { NodeSocket } from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import type { Connection } from '../stream/connection.js';
import { stateOf } from '../stream/socket-state.js';
import { countEstablished, countFallback, liveSockets } from './registry.js';
import { becomeVisible } from './stat/answer.js';

/** Records a new connection: on SDP if it has a `connection`, else on TCP. */
export function onEstablished(
  socket: NodeSocket,
  connection: Connection | undefined,
  reason?: FallbackReason,
): void {
  const transport = connection?.transport ?? 'tcp';
  const state = stateOf(socket);
  state.transport = transport;
  state.connection = connection;
  state.fallbackReason = reason;
  liveSockets.add(socket);
  becomeVisible();
  countEstablished(transport);
  if (debug.enabled) debug('%s established on %s %s', state.role, transport, reason?.message ?? '');
  if (reason) reportFallback(socket, reason);
}

/** For a Unix socket, which is neither counted nor listed, though its reason is. */
export function onEstablishedOnPath(socket: NodeSocket, reason: FallbackReason | undefined): void {
  stateOf(socket).fallbackReason = reason;
  if (reason) reportFallback(socket, reason);
}

function reportFallback(socket: NodeSocket, reason: FallbackReason): void {
  countFallback(reason.code);
  if (fallbackChannel.hasSubscribers) fallbackChannel.publish({ socket, reason });
}
