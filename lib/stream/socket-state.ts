// What sdp-net knows of each socket that it has connected or accepted.

import type { Settings } from '../config/settings.js';
import type { SdpOptions } from '../config/table.js';
import type { NodeSocket } from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import type { Transport } from '../platform/types.js';
import type { Connection } from './connection.js';

export class SocketState {
  role: 'client' | 'server' = 'client';
  /** The `sdp` option given to its constructor. */
  own: SdpOptions | undefined;
  /** Of its latest connect(). */
  settings: Settings | undefined;
  attemptTimeout: number | undefined;
  /** On which it was made. */
  transport: Transport | undefined;
  fallbackReason: FallbackReason | undefined;
  connection: Connection | undefined;

  get transportNow(): Transport | undefined {
    return this.connection?.transport ?? this.transport;
  }
}

// A symbol, not a private field: the preload adopts sockets that node:net made.
const kState = Symbol('sdp-net');

export const peekState = (socket: NodeSocket): SocketState | undefined =>
  socket[kState] as SocketState | undefined;

export function stateOf(socket: NodeSocket): SocketState {
  socket[kState] ??= new SocketState();
  return socket[kState] as SocketState;
}
