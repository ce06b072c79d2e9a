// The server or the client of one service.
import { setTimeout as sleep } from 'node:timers/promises';
import { answerCalls } from '../callee.mjs';
import { CONCURRENCY, SERVICES } from './services.mjs';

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

  serve: (service) => SERVICES[service].serve(),

  async connect(service, port, size) {
    await client?.close();
    client = await SERVICES[service].connect(port, size);
  },

  async load({ milliseconds, perSecond }) {
    const start = performance.now();
    const delays = await (perSecond ? atRate(milliseconds, perSecond) : flatOut(milliseconds));
    const seconds = (performance.now() - start) / 1000;
    const p99 = 1000 * Float64Array.from(delays).sort()[Math.floor(0.99 * delays.length)];
    return { count: delays.length, seconds, p99 };
  },
});
