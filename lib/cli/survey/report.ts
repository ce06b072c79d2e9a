// What `sdp-net survey` prints.
import { asAssignments, isOpenToEveryone, PRELOAD } from '../host/settings.js';
import { byteSize, endpoint, paint, percent, print, printable, table, threeDigits } from '../output.js';
import type { Advice } from './advice.js';

export interface Party {
  /** These two are null where they are not known. */
  program: string | null;
  user: string | null;
  pids: number[];
  address: string;
  isLocal: boolean;
}

interface Row extends Advice {
  client: Party;
  server: Party & { port: number };
  connections: number;
  bytesPerSecond: number;
  messagesPerSecond: number;
}

export interface Survey {
  seconds: number;
  hops: Row[];
}

const HEADING = [
  'HOP',
  'CLIENT',
  'SERVER',
  'ADDRESS',
  'CONNECTIONS',
  'BYTES/S',
  'MESSAGES/S',
  'SHARE',
  'COULD USE',
];
const MAX_ROWS = 50;
const TRANSPORT_NAMES = { shm: 'shared memory', rdma: 'RDMA', tcp: 'only TCP' };

const nameOf = ({ program, user, isLocal }: Party): string =>
  isLocal ? printable(`${program?.slice(0, 32) ?? '?'} (${user ?? '?'})`) : 'another host';

const bytesOf = (hops: Row[]): number => hops.reduce((sum, hop) => sum + hop.bytesPerSecond, 0);

function showSettings(hops: Row[]): void {
  const lines = hops.flatMap(({ client, server, settings }) =>
    settings
      ? [
          `${nameOf(client)}\n    ${asAssignments(settings.client)}`,
          `${nameOf(server)}\n    ${asAssignments(settings.server)}`,
        ]
      : [],
  );
  if (lines.length === 0) return;
  print(`\n${paint('bold', 'Give each program these variables, and restart it:')}`);
  for (const line of new Set(lines)) print(`  ${line}`);
  if (!isOpenToEveryone(PRELOAD))
    print('Other users may not read those files. Install sdp-net where they can.');
  print("docs/backend.md says where the variables go under systemd, PM2 and Debian's PostgreSQL.");
}

export function show({ hops, seconds }: Survey): void {
  if (hops.length === 0) {
    print(`No TCP connection carried any bytes in ${threeDigits(seconds)} s. Try again under load.`);
    return;
  }
  const total = bytesOf(hops);
  const shown = hops.slice(0, MAX_ROWS);
  const rows = shown.map((hop, index) => [
    String(index + 1),
    nameOf(hop.client),
    nameOf(hop.server),
    endpoint(hop.server.address, hop.server.port),
    String(hop.connections),
    byteSize(hop.bytesPerSecond),
    threeDigits(hop.messagesPerSecond),
    percent(hop.bytesPerSecond, total),
    TRANSPORT_NAMES[hop.transport],
  ]);
  print(table([HEADING, ...rows], [0, 4, 5, 6, 7]));
  if (hops.length > shown.length) print(`--json also has the ${hops.length - shown.length} quieter hops.`);
  const movable = hops.filter(({ transport }) => transport !== 'tcp');
  print(`\n${percent(bytesOf(movable), total)} of these bytes could leave TCP.`);
  for (const [index, { note }] of shown.entries()) if (note) print(`Hop ${index + 1}: ${printable(note)}`);
  const isHidden = ({ program, isLocal }: Party) => isLocal && !program;
  if (process.geteuid?.() !== 0 && shown.some(({ client, server }) => isHidden(client) || isHidden(server)))
    print("Run this as root to see other users' programs and containers.");
  showSettings(shown);
}
