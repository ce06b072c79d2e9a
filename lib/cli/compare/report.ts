// What `sdp-net compare` prints.
import type { Tally } from '../../observe/traffic.js';
import { isFallbackCode, reason } from '../../platform/reasons.js';
import { byteSize, percent, print, printable, table, threeDigits } from '../output.js';
import type { Connections } from './connections.js';
import type { Comparison, Sample } from './statistics.js';

export interface Result extends Connections {
  runs: number;
  time: Comparison;
  cpu: Comparison;
}

const TOP_DESTINATIONS = 10;

const bytesOf = ({ bytesRead, bytesWritten }: Tally): number => bytesRead + bytesWritten;
const byConnections = (tallies: Record<string, Tally>): [string, Tally][] =>
  Object.entries(tallies).sort(([, a], [, b]) => b.connections - a.connections);

function timings({ runs, time, cpu }: Result): string {
  const spread = ({ mean, deviation }: Sample) => `${threeDigits(mean)} s ± ${deviation.toFixed(2)}`;
  const row = (name: string, { without, with: preloaded, difference, margin }: Comparison) => [
    name,
    spread(without),
    spread(preloaded),
    `${difference > 0 ? '+' : ''}${percent(difference, without.mean)} ± ${percent(margin, without.mean)}`,
  ];
  const heading = [`${runs} RUNS EACH`, 'WITHOUT', 'WITH SDP-NET', 'CHANGE'];
  return table([heading, row('time', time), row('CPU', cpu)], [1, 2, 3]);
}

function shares({ transports }: Result): string {
  const tallies = byConnections(transports);
  const total = (pick: (tally: Tally) => number) => tallies.reduce((sum, [, tally]) => sum + pick(tally), 0);
  const [connections, bytes] = [total((tally) => tally.connections), total(bytesOf)];
  const rows = tallies.map(([name, tally]) => [
    printable(name),
    String(tally.connections),
    percent(tally.connections, connections),
    byteSize(bytesOf(tally)),
    percent(bytesOf(tally), bytes),
  ]);
  return table([['TRANSPORT', 'CONNECTIONS', 'SHARE', 'BYTES', 'SHARE'], ...rows], [1, 2, 3, 4]);
}

function topReasons({ reasons }: Result): string {
  const top = Object.entries(reasons)
    .flatMap(([code, { destinations }]) =>
      Object.entries(destinations).map(([to, tally]) => ({ code, to, tally })),
    )
    .sort((a, b) => bytesOf(b.tally) - bytesOf(a.tally))
    .slice(0, TOP_DESTINATIONS);
  const rows = top.map(({ code, to, tally }) => [
    printable(code),
    printable(to),
    String(tally.connections),
    byteSize(bytesOf(tally)),
  ]);
  const legend = [...new Set(top.map(({ code }) => code))]
    .filter(isFallbackCode)
    .map((code) => `${code}: ${reason(code).message}`);
  return [table([['WHY TCP', 'DESTINATION', 'CONNECTIONS', 'BYTES'], ...rows], [2, 3]), '', ...legend].join(
    '\n',
  );
}

function verdict(what: string, { verdict, difference, without }: Comparison): string {
  if (verdict === 'noise') return `The difference in ${what} is within the noise.`;
  const amount = without.mean > 0 ? `${percent(Math.abs(difference), without.mean)} ` : '';
  return `With sdp-net it took ${amount}${verdict} ${what}.`;
}

export function show(result: Result): void {
  const transports = Object.keys(result.transports);
  print(timings(result));
  if (transports.length > 0) print(`\n${shares(result)}`);
  if (Object.keys(result.reasons).length > 0) print(`\n${topReasons(result)}`);
  print(`\n${verdict('time', result.time)} ${verdict('CPU', result.cpu)}`);
  if (transports.length === 0) {
    print(
      'No process of the command made or accepted a connection with sdp-net, so this says nothing about it.',
    );
    print('sudo and su clear the variables that load it, and each user must be able to read its files.');
  } else if (transports.every((name) => name === 'tcp')) {
    print('No connection used SDP, so this says nothing about it. Both ends need sdp-net.');
  }
}
