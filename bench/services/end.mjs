// The server or the client of one service.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { stream } from '../../dist/cli/workloads/client.js';
import { serveWorkloads } from '../../dist/cli/workloads/server.js';
import { answerCalls, net } from '../callee.mjs';
import { CONCURRENCY, HOST, SERVICES } from './services.mjs';

const FLOOD_WRITE_SIZE = 64 * 1024;
let client;

/** Each lane asks again as soon as it has its answer. Resolves to the milliseconds that each request took. */
async function flatOut(milliseconds) {
  const delays = [];
  const end = performance.now() + milliseconds;
  async function keepAsking(lane) {
    for (let began = performance.now(); began < end; ) {
      await client.request(lane);
      const now = performance.now();
      delays.push(now - began);
      began = now;
    }
  }
  await Promise.all(Array.from({ length: CONCURRENCY }, (_, lane) => keepAsking(lane)));
  return delays;
}

/**
 * Requests fall due at random moments, whatever became of those before. Each is timed from when it was due, so a
 * stall counts against every request that it held up.
 */
async function atRate(milliseconds, perSecond) {
  const moments = Float64Array.from({ length: (perSecond * milliseconds) / 1000 }, Math.random).sort();
  const start = performance.now();
  const delays = [];
  for (const moment of moments) {
    const due = start + moment * milliseconds;
    while (performance.now() < due) await sleep(Math.ceil(due - performance.now()));
    delays.push(client.request(delays.length % CONCURRENCY).then(() => performance.now() - due));
  }
  return Promise.all(delays);
}

await answerCalls({
  cpuUsage: () => process.cpuUsage(),

  async serve(service) {
    const floods = net.createServer((socket) => serveWorkloads(socket));
    await once(floods.listen(0, HOST), 'listening');
    return { port: await SERVICES[service].serve(), floodPort: floods.address().port };
  },

  async connect(service, port, size) {
    await client?.close();
    client = await SERVICES[service].connect(port, size);
  },

  async load({ milliseconds, perSecond, floodPort }) {
    const start = performance.now();
    const [delays, flood] = await Promise.all([
      perSecond ? atRate(milliseconds, perSecond) : flatOut(milliseconds),
      floodPort && stream(() => net.connect(floodPort, HOST), { size: FLOOD_WRITE_SIZE, milliseconds }),
    ]);
    const seconds = (performance.now() - start) / 1000;
    const p99 = 1000 * Float64Array.from(delays).sort()[Math.floor(0.99 * delays.length)];
    return { count: delays.length, seconds, p99, flood };
  },
});
