// What sdp-net knows of each socket that it has connected or accepted.
import { debug, fallbackChannel } from './channels.js';
import type { NodeSocket } from './node-internals.js';
import type { Settings } from './options/configure.js';
import type { SdpOptions } from './options/table.js';
import type { FallbackReason } from './reasons.js';
import { becomeVisible } from './stat/answer.js';
import type { SdpHandle } from './stream/handle.js';
import type { Stats, Transport } from './types.js';

export class SocketState {
  role: 'client' | 'server' = 'client';
  /** The `sdp` option given to its constructor. */
  own: SdpOptions | undefined;
  /** Of its latest connect(). */
  settings: Settings | undefined;
  attemptTimeout: number | undefined;
  transport: Transport | undefined;
  fallbackReason: FallbackReason | undefined;
  handle: SdpHandle | undefined;
}

// A symbol, not a private field: the preload adopts sockets that node:net made.
const kState = Symbol('sdp-net');

export const peekState = (socket: NodeSocket): SocketState | undefined =>
  socket[kState] as SocketState | undefined;

export function stateOf(socket: NodeSocket): SocketState {
  socket[kState] ??= new SocketState();
  return socket[kState] as SocketState;
}

export const liveSockets = new Set<NodeSocket>();
export const totals: Pick<Stats, 'established' | 'fallbacks'> = {
  established: { rdma: 0, shm: 0, tcp: 0 },
  fallbacks: {},
};

/** Records a new connection: on SDP if it has a `handle`, else on TCP. */
export function onEstablished(
  socket: NodeSocket,
  handle: SdpHandle | undefined,
  reason?: FallbackReason,
): void {
  const transport = handle?.transport ?? 'tcp';
  const state = stateOf(socket);
  state.transport = transport;
  state.handle = handle;
  state.fallbackReason = reason;
  liveSockets.add(socket);
  becomeVisible();
  totals.established[transport]++;
  if (debug.enabled) debug('%s established on %s %s', state.role, transport, reason?.message ?? '');
  if (!reason) return;
  totals.fallbacks[reason.code] = (totals.fallbacks[reason.code] ?? 0) + 1;
  if (fallbackChannel.hasSubscribers) fallbackChannel.publish({ socket, reason });
}
