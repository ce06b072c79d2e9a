// What the commands share in connecting and listening.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import type { SdpServer, Socket } from '../net/api.js';
import type { Address } from './arguments.js';
import { endpoint } from './output.js';

export async function listen(server: SdpServer, { host, port }: Address): Promise<number> {
  await once(server.listen(host ? { host, port } : { port }), 'listening');
  return (server.address() as AddressInfo).port;
}

export function describeListener(server: SdpServer): string {
  const { address, port } = server.address() as AddressInfo;
  const where =
    address === '::' || address === '0.0.0.0' ? `port ${port} of every interface` : endpoint(address, port);
  return `listening on ${where} (${server.transports.join(', ')})`;
}

export function describePeer({ remoteAddress, remotePort, transport, fallbackReason }: Socket): string {
  const why = fallbackReason ? ` (${fallbackReason.code})` : '';
  return `${endpoint(remoteAddress, remotePort)} over ${transport}${why}`;
}

/** Fails the socket unless it has closed within `milliseconds`. */
export function limit(socket: Socket, milliseconds: number): Socket {
  const late = Object.assign(new Error(`No answer in ${milliseconds / 1000} s`), { code: 'ETIMEDOUT' });
  const timer = setTimeout(() => socket.destroy(late), milliseconds);
  return socket.once('close', () => clearTimeout(timer));
}
