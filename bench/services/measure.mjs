// Unchanged services under the preload, against the same on TCP.
import { alternate, figuresOf } from '../measure.mjs';
import { startCallee } from '../processes.mjs';

// In units of --ms. V8 is still compiling gRPC's code after five seconds, and two runs on TCP then differ by a third.
const LENGTHS = { warmUp: 2, grpcWarmUp: 5, leadIn: 0.05, run: 1 };

const row = (name, service, kilobytes, load) => ({ name, service, size: 1000 * kilobytes, ...load });

// Neighbours with the same service share warm processes. Sizes rise, so that no row finds a heap grown for a larger one.
const ROWS = [
  ...[1, 30, 100].map((size) => row(`JSON, ${size} KB`, 'json', size)),
  ...[16, 100].map((size) => row(`Ready-made text, ${size} KB`, 'text', size)),
  row('HTTPS, 5 KB of JSON', 'https', 5),
  row('gRPC, 1 KB', 'grpc', 1),
  row('socket.io, 100 B', 'socketIo', 0.1),
  row('JSON at a steady 1,000 a second', 'json', 1, { perSecond: 1000 }),
];

async function startContender(flavour, service, unit) {
  const ends = [startCallee(flavour, 'services/end.mjs'), startCallee(flavour, 'services/end.mjs')];
  const [server, client] = ends;
  const port = await server.call('serve', service);
  const onBoth = (name) => Promise.all(ends.map((end) => end.call(name)));
  async function cpuUsage() {
    const [a, b] = await onBoth('cpuUsage');
    return a.user + a.system + b.user + b.system;
  }
  let warm = false;

  return {
    /** Each row has connections of its own. */
    async prepare({ size }) {
      await client.call('connect', service, port, size);
      const warmUp = service === 'grpc' ? LENGTHS.grpcWarmUp : LENGTHS.warmUp;
      await client.call('load', { milliseconds: unit * (warm ? LENGTHS.run : warmUp) });
      warm = true;
    },

    async run({ perSecond }) {
      const load = (length) => client.call('load', { milliseconds: unit * length, perSecond });
      // Its connections and caches have been idle during the rival's turn.
      await load(LENGTHS.leadIn);
      const before = await cpuUsage();
      const { count, seconds, p99 } = await load(LENGTHS.run);
      const cpu = (await cpuUsage()) - before;
      await onBoth('assertOnShm');
      return { speed: count / seconds, cpu: cpu / count, p99 };
    },

    stop: () => Promise.all(ends.map((end) => end.stop())),
  };
}

export async function* measureServices({ rounds, milliseconds, wanted }) {
  const rows = ROWS.filter(wanted);
  let both;
  for (const [index, row] of rows.entries()) {
    both ??= await Promise.all(
      ['preload', 'node'].map((flavour) => startContender(flavour, row.service, milliseconds)),
    );
    const [ours, peer] = both;
    for (const contender of both) await contender.prepare(row);
    const runs = await alternate({ ours: () => ours.run(row), peer: () => peer.run(row) }, rounds, 0);
    yield { name: row.name, unit: '/s', figures: figuresOf(runs) };
    if (rows[index + 1]?.service !== row.service) {
      await Promise.all([ours.stop(), peer.stop()]);
      both = undefined;
    }
  }
}
