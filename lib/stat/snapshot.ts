// What one thread tells `sdp-net stat`.
import type { AddressInfo } from 'node:net';
import type { SdpServer } from '../net-types.js';
import { describeConnection } from '../reports.js';
import { liveSockets } from '../socket-state.js';
import type { ConnectionInfo, Transport } from '../types.js';

export interface ListenerInfo {
  address: string;
  port: number;
  transports: Transport[];
}

/** `program` comes last, and so shows that the snapshot is whole. */
export type Line = { listener: ListenerInfo } | { connection: ConnectionInfo } | { program: string };

export const liveServers = new Set<SdpServer>();

const encode = (line: Line): string => `${JSON.stringify(line)}\n`;

/** The loop may turn between two lines. */
export function* snapshot(program: string): Generator<string, undefined> {
  for (const server of [...liveServers]) {
    const bound = server.address() as AddressInfo | null;
    if (!bound) continue;
    yield encode({ listener: { address: bound.address, port: bound.port, transports: server.transports } });
  }
  for (const socket of [...liveSockets]) {
    if (liveSockets.has(socket)) yield encode({ connection: describeConnection(socket) });
  }
  yield encode({ program });
}
