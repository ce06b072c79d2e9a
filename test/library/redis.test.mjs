// Debian's Redis, as its own user and under the restrictions of its unit.
import { chmodSync, mkdtempSync } from 'node:fs';
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { folder, freePort, needsRootAnd, nodeUnderBoth, stat, underLibrary } from './support.mjs';

const UNIT = '/lib/systemd/system/redis-server.service';
const TRUSTS_REDIS = { SDP_ALLOW_USERS: 'redis' };

async function startRedis(context) {
  needsRootAnd(context, UNIT);
  const port = await freePort();
  const data = mkdtempSync(`${folder}/redis-`);
  chmodSync(data, 0o777);
  // Under PrivateUsers=, every other user looks the same.
  const server = local.spawn(
    ['redis-server', '--bind', '127.0.0.1', '--port', port, '--save', '', '--dir', data],
    {
      ...underLibrary({ SDP_ALLOW_USERS: '*' }),
      under: ['/usr/bin/python3', `${import.meta.dirname}/programs/as-unit.py`, UNIT],
    },
  );
  await server.printed(/Ready to accept connections/);
  return { server, port };
}

test('ioredis joins, and stays joined while BGSAVE forks again and again', async (context) => {
  async function client({ require }, port) {
    const redis = new (require('ioredis').Redis)(port, '127.0.0.1');
    const blob = require('./test/support/data.cjs').pattern(3e6);
    let count = 0;
    let intact = true;
    const work = async () => {
      const [stored] = await Promise.all([redis.setBuffer('blob', blob, 'GET'), redis.incr('count')]);
      intact &&= (count++ === 0 || blob.equals(stored)) && Number(await redis.get('count')) === count;
    };
    while (redis.stream?.transport !== 'shm' && count < 1000) await work();
    for (let saves = 0; saves < 5; saves++) {
      await redis.bgsave();
      while ((await redis.info('persistence')).includes('rdb_bgsave_in_progress:1')) await work();
    }
    const saved = (await redis.info('persistence')).includes('rdb_last_bgsave_status:ok');
    const { transport } = redis.stream;
    await redis.quit();
    return { intact, saved, transport };
  }
  const { port } = await startRedis(context);
  const result = await nodeUnderBoth(client, [port], TRUSTS_REDIS).result();
  expect(result).toEqual({ intact: true, saved: true, transport: 'shm' });
});

test('BullMQ runs each job once, with a BGSAVE in the middle', async (context) => {
  async function client({ require }, port) {
    const { Queue, Worker } = require('bullmq');
    const connect = () => new (require('ioredis').Redis)(port, '127.0.0.1', { maxRetriesPerRequest: null });
    const [producer, consumer] = [connect(), connect()];
    const queue = new Queue('numbers', { connection: producer });
    const seen = [];
    const worker = new Worker('numbers', async (job) => seen.push(job.data), {
      connection: consumer,
      concurrency: 8,
    });
    for (let number = 0; number < 2000; number++) {
      await queue.add('number', number);
      if (number === 1000) await producer.bgsave();
    }
    await require('./test/support/wait.cjs').until(async () => (await queue.getCompletedCount()) === 2000);
    const transports = [producer, consumer].map(({ stream }) => stream.transport);
    await Promise.all([worker.close(), queue.close()]);
    await Promise.all([producer.quit(), consumer.quit()]);
    return { jobs: [seen.length, new Set(seen).size], transports };
  }
  const { port } = await startRedis(context);
  const result = await nodeUnderBoth(client, [port], TRUSTS_REDIS).result();
  expect(result).toEqual({ jobs: [2000, 2000], transports: ['shm', 'shm'] });
});

test("redis-benchmark's clients join, and redis-cli's short visit doesn't", async (context) => {
  const { server, port } = await startRedis(context);
  const options = underLibrary(TRUSTS_REDIS);
  await local.run(
    ['redis-benchmark', '-p', port, '-c', 10, '-n', 100_000, '--threads', 2, 'incr', 'count'],
    options,
  );
  expect(await local.run(['redis-cli', '-p', port, 'get', 'count'], options)).toMatch(/^1000\d\d\n$/);
  const [{ totals }] = await stat(server.pid);
  expect(totals.transports.shm.connections).toBe(10);
  expect(Object.keys(totals.reasons)).toEqual(['SDP_NOT_BUSY']);
});
