// The totals of `sdp-net stat`, over all the threads that answered.

import type { ThreadTotals } from '../../observe/stat/snapshot.js';
import { newTally, type Tally, type Traffic } from '../../observe/traffic.js';
import { byteSize, print, printable, table } from '../output.js';
import type { ThreadReport } from './ask.js';

type Totals = ThreadTotals & { processes: number };

const FIELDS = Object.keys(newTally()) as (keyof Tally)[];

/** Another process has sent the value, so it may be anything. */
export const amount = (value: unknown): number => (Number.isFinite(value) ? (value as number) : 0);

function sum(parts: unknown[]): Record<string, Tally> {
  const sums = new Map<string, Tally>();
  for (const [name, part] of parts.flatMap((each) => Object.entries(each instanceof Object ? each : {}))) {
    const tally = sums.get(name) ?? newTally();
    for (const field of FIELDS) tally[field] += amount(part?.[field]);
    sums.set(name, tally);
  }
  return Object.fromEntries([...sums].sort(([a], [b]) => a.localeCompare(b)));
}

export const sumTraffic = (parts: (Traffic | undefined)[]): Traffic => ({
  transports: sum(parts.map((part) => part?.transports)),
  reasons: sum(parts.map((part) => part?.reasons)),
});

export function sumTotals(reports: ThreadReport[]): Totals {
  // Each thread reports the moves of its whole process, so only one thread of each counts.
  const byProcess = new Map(reports.flatMap(({ pid, totals }) => (totals ? [[pid, totals]] : [])));
  const total = (name: keyof ThreadTotals) =>
    [...byProcess.values()].reduce((sum, each) => sum + amount(each[name]), 0);
  return {
    processes: byProcess.size,
    ...sumTraffic(reports.map(({ totals }) => totals)),
    movesToRdma: total('movesToRdma'),
    movesToTcp: total('movesToTcp'),
    resumeTimeouts: total('resumeTimeouts'),
  };
}

export function showTotals(totals: Totals, followsList: boolean): void {
  const { transports, reasons, movesToRdma, movesToTcp, resumeTimeouts } = totals;
  const rows = [...Object.entries(transports), ...Object.entries(reasons)].map(([name, tally]) => [
    printable(name.slice(0, 64)),
    String(tally.open),
    String(tally.connections),
    byteSize(tally.bytesRead),
    byteSize(tally.bytesWritten),
  ]);
  if (followsList && rows.length === 0) return;
  if (followsList) print();
  print(table([['TOTALS', 'OPEN', 'CONNECTIONS', 'READ', 'WRITTEN'], ...rows], [1, 2, 3, 4]));
  if (movesToRdma + movesToTcp + resumeTimeouts === 0) return;
  print(`\nMoves: ${movesToRdma} to rdma, ${movesToTcp} to tcp. Pauses that timed out: ${resumeTimeouts}.`);
}
