// What the commands share in connecting and listening.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { connect, type SdpOptions, type SdpServer, type Socket } from '../net/api.js';
import { codedError } from '../platform/errors.js';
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

/** Starts a connection. `own` adds to the options that all of them have. */
export type Open = (own?: SdpOptions) => Socket;

/** Each connection that `use` opens fails after `milliseconds`, and is closed once `use` has finished. */
export async function withConnections<Result>(
  target: Address & { sdp: SdpOptions },
  milliseconds: number,
  use: (open: Open) => Promise<Result>,
): Promise<Result> {
  const sockets = new Set<Socket>();
  const late = codedError('ETIMEDOUT', `No answer in ${milliseconds / 1000} s`);
  return use((own) => {
    const socket = connect({ ...target, sdp: { ...target.sdp, ...own } });
    const timer = setTimeout(() => socket.destroy(late), milliseconds);
    sockets.add(socket);
    // `use` finds the error when it next uses the socket.
    socket.on('error', () => {});
    return socket.on('close', () => {
      clearTimeout(timer);
      sockets.delete(socket);
    });
  }).finally(() => {
    for (const socket of sockets) socket.destroy();
  });
}
