// A program written for node:net. The test compiles it as it is, and again with only the module's name changed.
import type { EventEmitter } from 'node:events';
import http from 'node:http';
import * as everything from 'node:net';
import net, {
  type AddressInfo,
  connect,
  createServer,
  isIP,
  type NetConnectOpts,
  Server,
  Socket,
} from 'node:net';
import { pipeline } from 'node:stream/promises';
import tls from 'node:tls';

const sockets = new Set<net.Socket>();
const servers: everything.Server[] = [http.createServer(), tls.createServer(), createServer(), new Server()];

http.createServer((request) => sockets.add(request.socket)).on('connection', (s: Socket) => sockets.add(s));
http.request({ createConnection: () => connect(80, 'localhost') });

export const server = net
  .createServer({ allowHalfOpen: true }, (socket) => pipeline(socket, socket))
  .on('error', (error) => error.message)
  .on('drop', (dropped) => dropped?.remotePort)
  .on('connection', (socket) => socket.on('data', (chunk) => chunk.length).setNoDelay())
  .listen(0, () => (server.address() as AddressInfo).port);

const options: NetConnectOpts = {
  port: 80,
  timeout: 5,
  onread: { buffer: Buffer.alloc(1), callback: () => true },
};
let current: Socket = everything
  .createConnection(options)
  .connect('/path')
  .connect(80, 'host', () => {});
current = tls.connect({ socket: current });

export class Counting extends Socket {
  writes = 0;

  override _write(chunk: Buffer, encoding: BufferEncoding, callback: () => void): void {
    this.writes++;
    super._write(chunk, encoding, callback);
  }

  override connect(...args: unknown[]): this {
    return super.connect(args[0] as net.SocketConnectOpts);
  }
}

export class Quiet extends net.Server {
  override close(): this {
    return super.close();
  }
}

export interface Tagged extends Socket {
  tag?: string;
}

export function portOf(emitter: EventEmitter): number | undefined {
  return emitter instanceof net.Socket ? emitter.remotePort : servers.length;
}

export const writes: number = new Counting({ allowHalfOpen: true }).setTimeout(1).writes;
export const blocked: boolean = new net.BlockList().check('::1') || isIP('::1') === 6;
export const statics = [Socket.from([]), Server.getEventListeners(server, 'close')];
// @ts-expect-error: a port is needed
connect({ host: 'localhost' });
