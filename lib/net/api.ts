// All of node:net, with sockets and servers that use SDP where they can.
import { channel } from 'node:diagnostics_channel';
import net from 'node:net';
import { unavailable } from '../platform/node-support.js';
import { watchForSentSockets } from './arrivals.js';
import { Server } from './server.js';
import { Socket } from './socket.js';
import type { NetConnectOpts, SdpServer, SdpSocket, ServerOpts } from './types.js';

export * from 'node:net';
export { configure } from '../config/configure.js';
export type { Options, SdpOptions } from '../config/table.js';
export { connections, devices, stats } from '../observe/reports.js';
export type { FallbackCode, FallbackReason } from '../platform/reasons.js';
export type {
  ConnectionInfo,
  Device,
  SdpInfo,
  Stats,
  Transport,
  TransportChange,
} from '../platform/types.js';
export type {
  NetConnectOpts,
  SdpServer,
  SdpSocket,
  ServerOpts,
  SocketConnectOpts,
  SocketConstructorOpts,
  TcpNetConnectOpts,
  TcpSocketConnectOpts,
} from './types.js';
export { connect as createConnection, Server, Socket, Socket as Stream };

if (!unavailable) watchForSentSockets();

// Node 20 announces a client here. Later versions do it in Socket's connect().
const clientChannel = String(net.connect).includes('.publish(') ? channel('net.client.socket') : undefined;

export function connect(options: NetConnectOpts, connectionListener?: () => void): SdpSocket;
export function connect(port: number, host?: string, connectionListener?: () => void): SdpSocket;
export function connect(portOrPath: number | string, connectionListener?: () => void): SdpSocket;
export function connect(...args: unknown[]): SdpSocket {
  const options = (typeof args[0] === 'object' && args[0] ? args[0] : {}) as NetConnectOpts;
  const socket = new Socket(options);
  if (clientChannel?.hasSubscribers) clientChannel.publish({ socket });
  if (options.timeout) socket.setTimeout(options.timeout);
  return socket.connect(...(args as [NetConnectOpts]));
}

export function createServer(connectionListener?: (socket: SdpSocket) => void): SdpServer;
export function createServer(
  options?: ServerOpts,
  connectionListener?: (socket: SdpSocket) => void,
): SdpServer;
export function createServer(options?: object, connectionListener?: (socket: SdpSocket) => void): SdpServer {
  return new Server(options, connectionListener);
}
