// sdp-net against node:net: on this host over shm, or over RDMA to a host that runs `--listen`.
import { availableParallelism } from 'node:os';
import { compare } from './measure.mjs';
import { start, startClient, startServer } from './processes.mjs';
import { METRICS } from './rows.mjs';

const LOOPBACK = '127.0.0.1';

function memoize(make) {
  const made = new Map();
  return (...args) => made.get(args.join()) ?? made.set(args.join(), make(...args)).get(args.join());
}

// A process for each contender, so that none inherits compiled code or a heap that its rival lacks.
const clientFor = memoize((flavour, cpus) => startClient(flavour, { cpus }));
const localServer = memoize((flavour, address, cpus) => startServer(flavour, address, { cpus }));

/** `remote` is `{ host, places }`, with the servers of each flavour. */
export async function measureRow(row, { rounds, milliseconds, remote }) {
  const { flavour = 'sdp', plainServer, cpus, clients = 1 } = row;
  const contender = async (client, server, transport) => {
    const address = transport === 'ipc' ? 'unix' : LOOPBACK;
    const places = remote?.places[server] ?? (await localServer(server, address, cpus));
    const job = { ...row.job, milliseconds, target: { host: remote?.host ?? LOOPBACK, places, transport } };
    let runs = 0;
    return () => clientFor(client, cpus, transport, plainServer, runs++ % clients)(job);
  };
  const transport = plainServer ? 'tcp' : remote ? 'rdma' : 'shm';
  const contenders = {
    'sdp-net': await contender(flavour, plainServer ? 'node' : flavour, transport),
    TCP: await contender('node', 'node', 'tcp'),
  };
  if (!remote && !cpus && !plainServer) contenders.Unix = await contender('node', 'node', 'ipc');

  // V8 takes seconds to optimise HTTP and the setting up of sockets.
  const warmUps = Math.ceil((row.metric === 'rate' && !row.busy ? 3000 : (row.warmUp ?? 900)) / milliseconds);
  // Twice what the runs should take, so that they outlast the row but not a crash of this process.
  const hogLife = 2 * Object.keys(contenders).length * clients * (rounds + warmUps) * (milliseconds + 100);
  const spin = ['-e', `for (const end = Date.now() + ${hogLife}; Date.now() < end; );`];
  const hogs = Array.from({ length: row.busy ? availableParallelism() : 0 }, () => start(spin));
  try {
    return {
      ...row,
      ...(await compare(contenders, METRICS[row.metric], clients * rounds, clients * warmUps)),
    };
  } finally {
    for (const hog of hogs) hog.stop();
  }
}
