// Many connections between two processes, and the memory that connections take, against TCP.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { alternate, figuresOf } from '../measure.mjs';
import { startCallee } from '../processes.mjs';

const KiB = 1024;
const MiB = 1024 * KiB;
const IDLE_CONNECTIONS = 4000;

const numberIn = (file, pattern) => Number(pattern.exec(readFileSync(file, 'utf8'))[1]);
const resident = ({ pid }) => KiB * numberIn(`/proc/${pid}/smaps_rollup`, /^Rss: +(\d+)/m);
/** A page that two processes share counts half in each. */
const proportional = ({ pid }) => KiB * numberIn(`/proc/${pid}/smaps_rollup`, /^Pss: +(\d+)/m);
const tcpBuffers = () =>
  Number(execFileSync('getconf', ['PAGESIZE'])) * numberIn('/proc/net/sockstat', /^TCP:.* mem (\d+)/m);

// Lengths of time are in units of --ms.
const busy = (count, length) => ({
  name: `${count.toLocaleString('en-US')} busy connections`,
  unit: 'MB/s',
  reader: 'count',
  mostRounds: 3,
  async run({ server, client, connect }, unit) {
    const othersBuffers = tcpBuffers();
    await connect(count);
    await client.call('flood');
    await sleep((length * unit) / 2);
    const figures = await server.call('watch', length * unit);
    const bytes = proportional(server) + proportional(client) + Math.max(0, tcpBuffers() - othersBuffers);
    return { ...figures, memory: bytes / MiB };
  },
});

const ROWS = [
  busy(200, 1),
  busy(1500, 1.5),
  busy(10_000, 2),
  {
    name: 'Memory of an idle connection, at each end',
    unit: 'KiB',
    isCost: true,
    reader: 'echo',
    // The young generation would otherwise grow by as much as all the sockets take.
    nodeArgs: ['--expose-gc', '--max-semi-space-size=1'],
    async run({ server, client, connect }, unit) {
      async function rssWith(count, idleMilliseconds) {
        await connect(count);
        await client.call('exchange');
        await sleep(idleMilliseconds);
        for (const end of [server, client]) await end.call('collectGarbage');
        await sleep(unit / 5);
        return (resident(server) + resident(client)) / 2;
      }
      // The first few pay for the code and the tables that all share.
      const few = IDLE_CONNECTIONS / 20;
      const before = await rssWith(few, 0);
      const after = await rssWith(few + IDLE_CONNECTIONS, 2.5 * unit);
      return { speed: (after - before) / IDLE_CONNECTIONS / KiB };
    },
  },
];

/** Memory depends on a process's past, so each run has new ones. */
async function runOnce(flavour, { reader, nodeArgs, run }, milliseconds) {
  const ends = Array.from({ length: 2 }, () => startCallee(flavour, 'crowd/end.mjs', nodeArgs));
  const [server, client] = ends;
  const port = await server.call('listen', reader);
  const connect = (count) => client.call('connect', port, count);
  const figures = await run({ server, client, connect }, milliseconds);
  await Promise.all([client.call('assertOnShm'), server.call('ignoreErrors')]);
  await client.stop();
  await server.stop();
  return figures;
}

export async function* measureCrowd({ rounds, milliseconds, wanted }) {
  for (const row of ROWS.filter(wanted)) {
    const contenders = {
      ours: () => runOnce('sdp', row, milliseconds),
      peer: () => runOnce('node', row, milliseconds),
    };
    const runs = await alternate(contenders, Math.min(rounds, row.mostRounds ?? 1), 0);
    yield { name: row.name, unit: row.unit, isCost: row.isCost, figures: figuresOf(runs) };
  }
}
