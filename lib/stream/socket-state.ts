// What sdp-net knows of each socket that it has connected or accepted.

import type { Settings } from '../config/settings.js';
import type { SdpOptions } from '../config/table.js';
import type { NodeSocket, TcpHandle } from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import type { SdpInfo, Transport } from '../platform/types.js';

/** The SDP side of a connection, which may not carry its bytes at present. */
export interface SdpConnection {
  /** While its first answer has yet to come. It then counts the connection itself, once the outcome is known. */
  readonly mayStillJoin?: boolean;
  info(): SdpInfo | undefined;
}

/** The writes that have gone past one handle, straight to the addon. */
export interface Bypass {
  readonly handle: TcpHandle;
  readonly fd: number;
  bytes: number;
}

export class SocketState {
  role: 'client' | 'server' = 'client';
  /** The `sdp` option given to its constructor. */
  own: SdpOptions | undefined;
  /** Of its latest connect(). */
  settings: Settings | undefined;
  attemptTimeout: number | undefined;
  /** Why SDP could not be used for that connect(), if TCP was not allowed. */
  refusal: FallbackReason | undefined;
  /** What carries it now. */
  transport: Transport | undefined;
  fallbackReason: FallbackReason | undefined;
  connection: SdpConnection | undefined;
  /** Its token among the live sockets, while it is one. */
  listedAs = -1;
  /** The TLS socket over it. */
  above: NodeSocket | undefined;
  bypass: Bypass | undefined;
}

// A symbol, not a private field: the preload adopts sockets that node:net made.
const kState = Symbol('sdp-net');

export const peekState = (socket: NodeSocket): SocketState | undefined =>
  socket[kState] as SocketState | undefined;

export function stateOf(socket: NodeSocket): SocketState {
  socket[kState] ??= new SocketState();
  return socket[kState] as SocketState;
}
