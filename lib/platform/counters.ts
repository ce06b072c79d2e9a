// The shapes of the addon's counters. native/socket/counters.def names them.
import { COUNTERS, MESSAGE_COUNTERS, VERBS_COUNTERS } from './tables.js';

const MOVES = ['movesToRdma', 'movesToTcp', 'resumeTimeouts'] as const;

type Counts<Names extends readonly string[]> = Record<Names[number], number>;

export type MoveCounts = Pick<NativeStats, (typeof MOVES)[number]>;

/** `connections`, `bufferBytes` and `largeSockets` are gauges. */
export interface NativeStats extends Counts<typeof COUNTERS> {
  sent: Counts<typeof MESSAGE_COUNTERS>;
  received: Counts<typeof MESSAGE_COUNTERS>;
  verbs: Counts<typeof VERBS_COUNTERS>;
}

export const moveCounts = (count: (name: keyof MoveCounts) => number): MoveCounts =>
  Object.fromEntries(MOVES.map((name) => [name, count(name)])) as MoveCounts;

export const zeros = <Names extends readonly string[]>(names: Names): Counts<Names> =>
  Object.fromEntries(names.map((name) => [name, 0])) as Counts<Names>;

export const statsWithoutAddon = (): NativeStats => ({
  ...zeros(COUNTERS),
  sent: zeros(MESSAGE_COUNTERS),
  received: zeros(MESSAGE_COUNTERS),
  verbs: zeros(VERBS_COUNTERS),
});
