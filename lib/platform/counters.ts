// The names of the addon's counters, as native/addon/values.cc reports them.

const MESSAGES = [
  'data',
  'creditUpdate',
  'disConn',
  'abortConn',
  'chRcvBuf',
  'chRcvBufAck',
  'rcvBufOffer',
  'srcAvail',
  'srcAvailCancel',
  'rdmaRdCompl',
  'sendSm',
  'contact',
  'resume',
] as const;

const VERBS = [
  'sends',
  'inlineSends',
  'signaledSends',
  'sendPosts',
  'receives',
  'receivePosts',
  'completions',
  'completionBatches',
  'reads',
  'registrations',
  'interrupts',
  'registeredBytes',
  'queuePairs',
] as const;

const MOVES = ['movesToRdma', 'movesToTcp', 'resumeTimeouts'] as const;

const TOTALS = [
  'bytesSent',
  'bytesReceived',
  'creditStalls',
  'resizesGranted',
  'resizesRefused',
  'shrinks',
  'zeroCopyBytes',
  'protocolErrors',
  'connectRetries',
  'backlogRefusals',
  'acceptTimeouts',
  'spinHits',
  'spinMisses',
  'wakeUps',
  'takeovers',
  ...MOVES,
] as const;

type Counts<Names extends readonly string[]> = Record<Names[number], number>;

export type MoveCounts = Counts<typeof MOVES>;

export interface NativeStats extends Counts<typeof TOTALS> {
  sent: Counts<typeof MESSAGES>;
  received: Counts<typeof MESSAGES>;
  /** Gauge: this thread's SDP connections, half-made and closing ones too. */
  connections: number;
  /** Gauges of the whole process. */
  bufferBytes: number;
  largeSockets: number;
  verbs: Counts<typeof VERBS>;
}

export const moveCounts = (count: (name: keyof MoveCounts) => number): MoveCounts =>
  Object.fromEntries(MOVES.map((name) => [name, count(name)])) as MoveCounts;

const zeros = <Names extends readonly string[]>(names: Names): Counts<Names> =>
  Object.fromEntries(names.map((name) => [name, 0])) as Counts<Names>;

export const statsWithoutAddon = (): NativeStats => ({
  ...zeros(TOTALS),
  connections: 0,
  bufferBytes: 0,
  largeSockets: 0,
  sent: zeros(MESSAGES),
  received: zeros(MESSAGES),
  verbs: zeros(VERBS),
});
