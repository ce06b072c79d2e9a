// node:net's types, with what sdp-net adds.
//
// `Socket` and `Server` must also describe what node:http, node:tls and other packages hand out, as they did
// before the import changed, so there the additions are optional. What sdp-net itself makes always has them.
import type net from 'node:net';
import type { SdpOptions } from '../config/table.js';
import type { FallbackReason } from '../platform/reasons.js';
import type { SdpInfo, Transport, TransportChange } from '../platform/types.js';

export interface WithSdp {
  sdp?: SdpOptions | undefined;
}

export interface SocketConstructorOpts extends net.SocketConstructorOpts, WithSdp {}
export interface TcpSocketConnectOpts extends net.TcpSocketConnectOpts, WithSdp {}
export interface TcpNetConnectOpts extends net.TcpNetConnectOpts, WithSdp {}
export interface ServerOpts extends net.ServerOpts, WithSdp {}
export type SocketConnectOpts = TcpSocketConnectOpts | (net.IpcSocketConnectOpts & WithSdp);
export type NetConnectOpts = TcpNetConnectOpts | (net.IpcNetConnectOpts & WithSdp);

export interface SocketAdditions {
  /** What carries it now, once it has connected. */
  readonly transport: Transport | undefined;
  /** Why it uses TCP, if SDP was allowed. */
  readonly fallbackReason: FallbackReason | undefined;
  /** The state of its SDP connection, while it has one. */
  sdpInfo(): SdpInfo | undefined;
}

export interface ServerAdditions {
  /** Those that it listens on now. */
  readonly transports: Transport[];
}

// In an intersection these come before the overloads of whichever @types/node is installed, and hide none.
interface SocketOverloads {
  connect(options: SocketConnectOpts, connectionListener?: () => void): this;
  addListener(event: 'transportchange', listener: (change: TransportChange) => void): this;
  on(event: 'transportchange', listener: (change: TransportChange) => void): this;
  once(event: 'transportchange', listener: (change: TransportChange) => void): this;
  prependListener(event: 'transportchange', listener: (change: TransportChange) => void): this;
  prependOnceListener(event: 'transportchange', listener: (change: TransportChange) => void): this;
}

interface ServerOverloads {
  addListener(event: 'connection', listener: (socket: SdpSocket) => void): this;
  on(event: 'connection', listener: (socket: SdpSocket) => void): this;
  once(event: 'connection', listener: (socket: SdpSocket) => void): this;
  prependListener(event: 'connection', listener: (socket: SdpSocket) => void): this;
  prependOnceListener(event: 'connection', listener: (socket: SdpSocket) => void): this;
}

export type AnySocket = SocketOverloads & net.Socket & Partial<SocketAdditions>;
export type AnyServer = ServerOverloads & net.Server & Partial<ServerAdditions>;
export type SdpSocket = SocketOverloads & net.Socket & SocketAdditions;
export type SdpServer = ServerOverloads & net.Server & ServerAdditions;

export interface SocketClass extends Omit<typeof net.Socket, 'prototype'> {
  new (options?: SocketConstructorOpts): SdpSocket;
  prototype: AnySocket;
}

export interface ServerClass extends Omit<typeof net.Server, 'prototype'> {
  new (connectionListener?: (socket: SdpSocket) => void): SdpServer;
  new (options?: ServerOpts, connectionListener?: (socket: SdpSocket) => void): SdpServer;
  prototype: AnyServer;
}
