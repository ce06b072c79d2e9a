// The Node programs of a backend. They know nothing of SDP.
import assert from 'node:assert';
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { answerCalls } from '../callee.mjs';

const host = '127.0.0.1';
const SIZE = 1000;

/** Each gives a function that makes one checked request. */
const CLIENTS = {
  async redis({ port, path }) {
    const redis = new (await import('ioredis')).Redis(path ? { path } : { host, port });
    return async () => assert.equal((await redis.get('value')).length, SIZE);
  },
  async postgres(place, lanes) {
    const pool = new (await import('pg')).default.Pool({
      ...place,
      user: 'postgres',
      max: lanes,
      idleTimeoutMillis: 0,
    });
    const query = { name: 'balance', text: 'select aid, abalance from pgbench_accounts where aid = $1' };
    return async () => {
      const id = 1 + Math.floor(Math.random() * 100_000);
      assert.equal((await pool.query({ ...query, values: [id] })).rows[0].aid, id);
    };
  },
  oneRequestEach({ port }) {
    const agent = new http.Agent({ keepAlive: false });
    return async () => {
      const [response] = await once(http.get({ host, port, agent }), 'response');
      assert.equal((await text(response)).length, SIZE);
    };
  },
};

let request;

await answerCalls({
  async serve({ port, path }, stores) {
    const lookUps = stores
      ? [await CLIENTS.redis(stores.redis), await CLIENTS.postgres(stores.postgres, 4)]
      : [];
    const page = Buffer.alloc(SIZE, 'page');
    const server = http.createServer(async (_, response) => {
      for (const lookUp of lookUps) await lookUp();
      response.end(page);
    });
    // The contenders take turns, and each should find its connections as it left them.
    server.keepAliveTimeout = 0;
    await once(server.listen(path ? { path, writableAll: true } : { host, port }), 'listening');
  },

  async connect(kind, place, lanes) {
    request = await CLIENTS[kind](place, lanes);
  },

  async load(lanes, seconds, pause) {
    const start = performance.now();
    let count = 0;
    async function keepAsking() {
      for (; performance.now() < start + 1000 * seconds; count++) {
        await request();
        if (pause) await sleep(pause);
      }
    }
    await Promise.all(Array.from({ length: lanes }, keepAsking));
    return { count, seconds: (performance.now() - start) / 1000 };
  },
});
