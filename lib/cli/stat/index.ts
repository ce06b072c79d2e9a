// sdp-net stat: the listeners and connections of this user's processes, or for root of the whole host.
import { setTimeout as sleep } from 'node:timers/promises';
import { statDirectory } from '../../observe/stat/directory.js';
import type { ListenerInfo } from '../../observe/stat/snapshot.js';
import type { ConnectionInfo } from '../../platform/types.js';
import { EXIT, parseCommand, parsePids, parseSeconds } from '../arguments.js';
import { whyUnseen } from '../host/operator.js';
import { byteSize, endpoint, paint, print, printable, printJson, table, tell } from '../output.js';
import { askThreads, type ThreadReport } from './ask.js';
import { parseFilter } from './filter.js';
import { amount, showTotals, sumTotals } from './totals.js';

const HEADING = 'PID PROGRAM TRANSPORT STATE LOCAL PEER RECV-Q SEND-Q CREDITS BUFFERS MOVES FALLBACK'.split(
  ' ',
);
const NUMERIC = [6, 7];
const TCP_STATES = new Map([
  ['open', 'established'],
  ['readOnly', 'sentEnd'],
  ['writeOnly', 'receivedEnd'],
  ['closed', 'closing'],
]);
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

// Another process has sent these values, so they may be anything.
const text = (value: unknown, most = 64): string =>
  typeof value === 'string' ? printable(value.slice(0, most)) : '?';
const place = (address: unknown, port: unknown): string =>
  address === undefined ? '-' : endpoint(text(address), amount(port));

function listenerCells({ address, port, transports }: ListenerInfo): string[] {
  const names = Array.isArray(transports) ? transports.slice(0, 3).map((name) => text(name)) : [];
  return [names.join(), 'listening', place(address, port)];
}

function connectionCells(connection: ConnectionInfo): string[] {
  const { sdp, fallbackReason } = connection;
  return [
    text(connection.transport),
    text(sdp ? sdp.state : TCP_STATES.get(connection.readyState)),
    place(connection.localAddress, connection.localPort),
    place(connection.remoteAddress, connection.remotePort),
    String(amount(connection.readableLength) + amount(sdp?.unreadBytes)),
    String(amount(connection.writableLength) + amount(sdp?.unsentBytes)),
    sdp ? `${amount(sdp.sendCredits)}/${amount(sdp.recvCredits)}` : '',
    sdp ? `${byteSize(amount(sdp.sendSize))}/${byteSize(amount(sdp.recvSize))}`.replace(/ |iB/g, '') : '',
    sdp?.moves ? String(amount(sdp.moves)) : '',
    fallbackReason ? text(fallbackReason.code) : '',
  ];
}

const nameOf = ({ pid, thread }: ThreadReport): string => (thread === 0 ? `${pid}` : `${pid}/${thread}`);

function show(reports: ThreadReport[], isFiltered: boolean): void {
  const rows = reports.flatMap((report) =>
    [...report.listeners.map(listenerCells), ...report.connections.map(connectionCells)].map((cells) => [
      nameOf(report),
      text(report.program, 24),
      ...cells,
    ]),
  );
  if (rows.length > 0) print(table([HEADING, ...rows], NUMERIC));
  else if (isFiltered) print('No listener or connection fits.');
  else if (!reports.some(({ error }) => error))
    print(`No process ${process.geteuid?.() === 0 ? '' : 'of yours '}has an sdp-net listener or connection.`);

  const reasons = reports.flatMap(({ connections }) =>
    connections.map((each) => each.fallbackReason).filter((each) => !!each),
  );
  const legend = new Map(reasons.map(({ code, message }) => [text(code), text(message, 400)]));
  if (legend.size > 0) print();
  for (const [code, message] of legend) print(`${paint('yellow', code)}: ${message}`);
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseCommand(args, [
    'watch',
    'interval',
    'timeout',
    'totals',
    'json',
    'port',
    'program',
    'transport',
  ]);
  const pids = parsePids(positionals);
  const filter = parseFilter(values);
  const interval = parseSeconds('--interval', values.interval ?? '1');
  const timeout = parseSeconds('--timeout', values.timeout ?? '2');
  const directory = statDirectory();
  if (!directory) {
    tell(process.platform === 'linux' ? 'SDP_STAT_DIR is "off"' : 'stat needs Linux');
    return EXIT.failed;
  }

  for (; ; await sleep(interval)) {
    const all = await askThreads(directory, pids, timeout);
    const reports = filter(all);
    if (values.json) printJson(values.totals ? sumTotals(reports) : reports);
    else {
      if (values.watch) print(`${process.stdout.isTTY ? CLEAR_SCREEN : '\n'}${new Date().toTimeString()}`);
      if (!values.totals) show(reports, reports.length < all.length);
      showTotals(sumTotals(reports), !values.totals);
      for (const report of reports) if (report.error) tell(`process ${nameOf(report)}: ${report.error}`);
    }
    if (values.watch) continue;
    const unseen = pids.filter((pid) => !all.some((report) => report.pid === pid));
    for (const pid of unseen) tell(`process ${pid} ${whyUnseen(pid)}`);
    return unseen.length > 0 || reports.some(({ error }) => error) ? EXIT.failed : EXIT.ok;
  }
}
