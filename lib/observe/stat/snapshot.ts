// What one thread tells `sdp-net stat`.
import type { AddressInfo } from 'node:net';
import type { ConnectionInfo, Stats, Transport } from '../../platform/types.js';
import { transportsOf } from '../../stream/server-state.js';
import { liveServers, liveSockets } from '../registry.js';
import { describeConnection, stats } from '../reports.js';
import { type Traffic, traffic } from '../traffic.js';

export interface ListenerInfo {
  address: string;
  port: number;
  transports: Transport[];
}

/** The traffic is the thread's own, and the three counters are the whole process's. */
export type ThreadTotals = Traffic & Pick<Stats, 'movesToRdma' | 'movesToTcp' | 'resumeTimeouts'>;

/** `program` comes last, and so shows that the snapshot is whole. */
type Line =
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
  for (const socket of liveSockets.all()) {
    if (liveSockets.has(socket)) yield encode({ connection: describeConnection(socket) });
  }
  const { movesToRdma, movesToTcp, resumeTimeouts } = stats();
  yield encode({ program, totals: { ...traffic(), movesToRdma, movesToTcp, resumeTimeouts } });
}
