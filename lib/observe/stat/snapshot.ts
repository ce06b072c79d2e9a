// What one thread tells `sdp-net stat`.
import type { AddressInfo } from 'node:net';
import { type MoveCounts, moveCounts } from '../../platform/counters.js';
import type { ConnectionInfo, Transport } from '../../platform/types.js';
import { transportsOf } from '../../stream/server-state.js';
import { liveServers, liveSockets } from '../registry.js';
import { describeConnection, stats } from '../reports.js';
import { type Traffic, traffic } from '../traffic.js';

export interface ListenerInfo {
  address: string;
  port: number;
  transports: Transport[];
}

export type ThreadTotals = Traffic & MoveCounts;

/** `program` comes last, and so shows that the snapshot is whole. */
export type Line =
  { listener: ListenerInfo } | { connection: ConnectionInfo } | { program: string; totals: ThreadTotals };

const encode = (line: Line): string => `${JSON.stringify(line)}\n`;

/** The loop may turn between two lines. */
export function* snapshot(program: string): Generator<string, undefined> {
  for (const server of [...liveServers]) {
    const bound = server.address() as AddressInfo | null;
    if (!bound) continue;
    yield encode({
      listener: { address: bound.address, port: bound.port, transports: transportsOf(server) },
    });
  }
  for (const socket of [...liveSockets]) {
    if (liveSockets.has(socket)) yield encode({ connection: describeConnection(socket) });
  }
  const counts = stats();
  yield encode({ program, totals: { ...traffic(), ...moveCounts((name) => counts[name]) } });
}
