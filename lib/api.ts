// All of node:net, with sockets and servers that use SDP where they can.
import type net from 'node:net';
import { normalizeArgs } from './node-internals.js';
import { Server } from './server.js';
import { Socket, type WithSdp } from './socket.js';

export * from 'node:net';
export { configure } from './options/configure.js';
export type { Options, SdpOptions } from './options/table.js';
export type { FallbackCode, FallbackReason } from './reasons.js';
export { connections, devices, stats } from './reports.js';
export type { ConnectionInfo, Device, SdpInfo, Stats, Transport } from './types.js';
export { connect as createConnection, Server, Socket, Socket as Stream };

export function connect(options: net.NetConnectOpts & WithSdp, listener?: () => void): Socket;
export function connect(port: number, host?: string, listener?: () => void): Socket;
export function connect(portOrPath: number | string, listener?: () => void): Socket;
export function connect(...args: unknown[]): Socket {
  const normalized = normalizeArgs(args);
  const [options] = normalized;
  const socket = new Socket(options);
  if (options.timeout) socket.setTimeout(options.timeout as number);
  return socket.connect(normalized as never);
}

export function createServer(listener?: (socket: Socket) => void): Server;
export function createServer(options?: net.ServerOpts & WithSdp, listener?: (socket: Socket) => void): Server;
export function createServer(options?: object, listener?: (socket: Socket) => void): Server {
  return new Server(options, listener);
}
