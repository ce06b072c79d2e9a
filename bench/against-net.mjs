// Raw sockets through the import, against node:net: on this host, or over RDMA to a host that runs `--listen`.
import { alternate, figuresOf } from './measure.mjs';
import { startClient, startServer } from './processes.mjs';
import { METRICS } from './rows.mjs';

const LOOPBACK = '127.0.0.1';

function memoize(make) {
  const made = new Map();
  return (...args) => made.get(args.join()) ?? made.set(args.join(), make(...args)).get(args.join());
}

// A process for each contender, so that none inherits compiled code or a heap that its rival lacks.
const clientFor = memoize(startClient);
const localServer = memoize(startServer);

/** `remote` is `{ host, places }`, with the server of each flavour. */
export async function measureRow({ name, metric, job }, { rounds, milliseconds, remote }) {
  const contender = async (flavour, transport) => {
    const places = remote?.places[flavour] ?? (await localServer(flavour, LOOPBACK));
    const target = { host: remote?.host ?? LOOPBACK, places, transport };
    return async () => {
      const run = await clientFor(flavour)({ ...job, milliseconds, target });
      return {
        speed: METRICS[metric].of(run),
        cpu: run.cpuMicroseconds / run.count,
        ...(run.p99 && { p99: run.p99 }),
      };
    };
  };
  const contenders = {
    ours: await contender('sdp', remote ? 'rdma' : 'shm'),
    peer: await contender('node', 'tcp'),
    ...(!remote && { released: await contender('released', 'shm') }),
  };
  const runs = await alternate(contenders, rounds, 1);
  const rival = runs.released && {
    name: 'Release 0.2.0',
    ratio: figuresOf({ ours: runs.released, peer: runs.peer }).speed.ratio,
  };
  return { name, unit: METRICS[metric].unit, figures: figuresOf(runs), rival };
}
