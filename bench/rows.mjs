// What is measured against node:net.
const KiB = 1024;
const MiB = 1024 * KiB;

export const sizeName = (size) =>
  size >= MiB ? `${size / MiB} MiB` : size >= KiB ? `${size / KiB} KiB` : `${size} B`;

export const METRICS = {
  latency: { unit: 'µs', lowerWins: true, of: (run) => run.median },
  throughput: { unit: 'MB/s', of: (run) => run.bytes / run.seconds / 1e6 },
  rate: { unit: '/s', of: (run) => run.count / run.seconds },
  cpu: { unit: 'µs CPU', lowerWins: true, of: (run) => run.cpuMicroseconds / run.count },
};

const roundTrip = (name, job, setting) => ({
  name,
  metric: 'latency',
  job: { workload: 'roundTrips', size: 64, ...job },
  ...setting,
});

const stream = (size, onread, setting) => ({
  name: `${sizeName(size)} writes, ${onread ? 'onread' : "'data'"}`,
  metric: 'throughput',
  job: { workload: 'stream', size, onread },
  ...setting,
});

const rate = (name, job, setting) => ({ name, metric: 'rate', job, ...setting });
const web = { flavour: 'preload' };
// Two processes that run the same code can differ by a tenth for life, which is more than these rows allow.
const fallback = { plainServer: true, clients: 5 };
// Where the scheduler happens to put the two ends decides a whole run, by a factor of five, so this takes many.
const busy = { busy: true, clients: 5 };

export const ROWS = [
  roundTrip('64 B round trip'),
  roundTrip('64 B round trip, 2,000 idle connections', { idle: 2000 }),
  stream(64, false),
  stream(KiB, false),
  stream(64 * KiB, false),
  stream(MiB, false),
  stream(64 * KiB, true),
  stream(MiB, true),
  rate('connect, exchange a byte, close', { workload: 'shortConnections' }),
  rate('HTTP/1.1 keep-alive requests', { workload: 'http' }, web),
  rate('HTTP/1.1, 32 connections at once', { workload: 'http', connections: 32 }, web),
  rate('WebSocket echo', { workload: 'websocket' }, web),
  rate('HTTPS requests', { workload: 'https' }, web),
  rate('HTTP/2 requests', { workload: 'http2' }, web),
  roundTrip('fallen back: 64 B round trip', {}, fallback),
  { ...stream(64 * KiB, false, fallback), name: 'fallen back: 64 KiB writes' },
  rate('fallen back: connect, a byte, close', { workload: 'shortConnections' }, fallback),
  roundTrip('one core: 64 B round trip', {}, { cpus: '0' }),
  { ...stream(64 * KiB, false, { cpus: '0' }), name: 'one core: 64 KiB writes' },
  { ...roundTrip('busy cores: 64 B round trips', {}, busy), metric: 'rate' },
  { ...roundTrip('100 round trips a second', { pause: 10 }), metric: 'cpu' },
];

const SIZES = [64, 256, KiB, 4 * KiB, 16 * KiB, 64 * KiB, 256 * KiB, MiB];

/** The points of the plots. */
export const SWEEP = SIZES.flatMap((size) => [
  stream(size, false),
  stream(size, true),
  roundTrip(`${sizeName(size)} round trip`, { size }),
]).map((row) => ({ ...row, warmUp: 100 }));
