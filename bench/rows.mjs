// What is measured against node:net.
const KiB = 1024;
const MiB = 1024 * KiB;

export const sizeName = (size) =>
  size >= MiB ? `${size / MiB} MiB` : size >= KiB ? `${size / KiB} KiB` : `${size} B`;

export const METRICS = {
  latency: { unit: 'µs', lowerWins: true, of: (run) => run.median },
  throughput: { unit: 'MB/s', of: (run) => run.bytes / run.seconds / 1e6 },
  rate: { unit: '/s', of: (run) => run.count / run.seconds },
};

const roundTrip = (name, job) => ({
  name,
  metric: 'rate',
  job: { workload: 'roundTrips', size: 64, ...job },
});

const stream = (size, onread) => ({
  name: `${sizeName(size)} writes, ${onread ? 'onread' : "'data'"}`,
  metric: 'throughput',
  job: { workload: 'stream', size, onread },
});

export const ROWS = [
  roundTrip('64 B round trips'),
  roundTrip('The same beside 2,000 idle connections', { idle: 2000 }),
  stream(64, false),
  stream(64 * KiB, false),
  stream(64 * KiB, true),
];
