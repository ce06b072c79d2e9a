// What is measured against node:net, and the ratio that each row aims for.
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

const roundTrip = (name, target, job, setting) => ({
  name,
  target,
  metric: 'latency',
  job: { workload: 'roundTrips', size: 64, ...job },
  ...setting,
});

const stream = (size, onread, target, setting) => ({
  name: `${sizeName(size)} writes, ${onread ? 'onread' : "'data'"}`,
  target,
  metric: 'throughput',
  job: { workload: 'stream', size, onread },
  ...setting,
});

const rate = (name, target, job, setting) => ({ name, target, metric: 'rate', job, ...setting });
const web = { flavour: 'preload' };
// Two processes that run the same code can differ by a tenth for life, which is more than these rows allow.
const fallback = { plainServer: true, clients: 5 };
// Where the scheduler happens to put the two ends decides a whole run, by a factor of five, so this takes many.
const busy = { busy: true, clients: 5 };

export const ROWS = [
  roundTrip('64 B round trip', 5),
  roundTrip('64 B round trip, 2,000 idle connections', 5, { idle: 2000 }),
  stream(64, false, 10),
  stream(KiB, false, 5),
  stream(64 * KiB, false, 2),
  stream(MiB, false, 2),
  stream(64 * KiB, true, 3),
  stream(MiB, true, 3),
  rate('connect, exchange a byte, close', 1.5, { workload: 'shortConnections' }),
  rate('HTTP/1.1 keep-alive requests', 1.5, { workload: 'http' }, web),
  rate('HTTP/1.1, 32 connections at once', undefined, { workload: 'http', connections: 32 }, web),
  rate('WebSocket echo', 1.5, { workload: 'websocket' }, web),
  rate('HTTPS requests', 1, { workload: 'https' }, web),
  rate('HTTP/2 requests', 1, { workload: 'http2' }, web),
  roundTrip('fallen back: 64 B round trip', 0.97, {}, fallback),
  { ...stream(64 * KiB, false, 0.97, fallback), name: 'fallen back: 64 KiB writes' },
  rate('fallen back: connect, a byte, close', 1 / 1.1, { workload: 'shortConnections' }, fallback),
  roundTrip('one core: 64 B round trip', 1, {}, { cpus: '0' }),
  { ...stream(64 * KiB, false, 1, { cpus: '0' }), name: 'one core: 64 KiB writes' },
  { ...roundTrip('busy cores: 64 B round trips', 1, {}, busy), metric: 'rate' },
  { ...roundTrip('100 round trips a second', 0.5, { pause: 10 }), metric: 'cpu' },
];

const SIZES = [64, 256, KiB, 4 * KiB, 16 * KiB, 64 * KiB, 256 * KiB, MiB];

/** The points of the plots. */
export const SWEEP = SIZES.flatMap((size) => [
  stream(size, false),
  stream(size, true),
  roundTrip(`${sizeName(size)} round trip`, undefined, { size }),
]).map((row) => ({ ...row, warmUp: 100 }));
