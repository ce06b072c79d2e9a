// One contender's client: `node client.mjs MODULE`. Runs each job on its input, and prints the result.
import { createInterface } from 'node:readline';
import { openEcho, roundTrips, serverUsage, stream } from '../dist/cli/workloads/client.js';
import { cpuMicroseconds } from '../dist/cli/workloads/server.js';
import { firstAnswers, warmUp, withoutChecks } from './bare.mjs';

const workloads = { firstAnswers, roundTrips, stream, warmUp };
const net = await import(process.argv[2]);

/** `after` less `before`, through nested objects of counters. */
function difference(after, before) {
  if (typeof after !== 'object') return after - (before ?? 0);
  return Object.fromEntries(Object.keys(after).map((key) => [key, difference(after[key], before?.[key])]));
}

async function run(job) {
  const { host, places, transport, sdp } = job.target;
  const connect = (options) => net.connect({ host, ...places.net, sdp, ...options });
  const idle = [];
  while (idle.length < (job.idle ?? 0)) idle.push(await openEcho(connect));

  const ownUsage = () => ({ cpuMicroseconds: cpuMicroseconds(), ...(net.stats && { stats: net.stats() }) });
  const before = { server: await serverUsage(connect), client: ownUsage() };
  const work = await ((job.unchecked && withoutChecks[job.workload]) || workloads[job.workload])(
    connect,
    job,
  );
  const used = difference({ client: ownUsage(), server: await serverUsage(connect) }, before);
  for (const socket of idle) socket.destroy();

  const carriers = Object.entries(used.client.stats?.established ?? {}).filter(([, count]) => count > 0);
  if (net.stats && transport && carriers.map(([name]) => name).join() !== transport) {
    throw new Error(`${job.workload} should have run on ${transport}, but used ${JSON.stringify(carriers)}`);
  }
  const cpu = used.client.cpuMicroseconds + used.server.cpuMicroseconds;
  return { ...work, cpuMicroseconds: cpu, receiver: used.client.stats, sender: used.server.stats };
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await run(JSON.parse(line))));
}
