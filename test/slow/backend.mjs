// Ten minutes of a whole backend, in which something is killed or reloaded every few seconds.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runNginx } from '../library/nginx.mjs';
import {
  childrenOf,
  folder,
  freePort,
  needsRootAnd,
  nodeUnderBoth,
  stat,
  underLibrary,
  untilListening,
} from '../library/support.mjs';
import { local, seeded, sleep } from '../support/index.mjs';

const SECONDS = Number(process.env.DURATION ?? 600);
const ANYONE = { SDP_ALLOW_USERS: '*' };
// V8's young generation would otherwise grow for minutes, by more than a leak that this looks for.
const FIXED_HEAP = ['--min-semi-space-size=4', '--max-semi-space-size=4'];

/** Stores each body in Redis, and answers with what it reads back. */
async function service({ require, send }, port, redisPort) {
  const redis = new (require('ioredis').Redis)(redisPort, '127.0.0.1');
  let count = 0;
  const server = require('node:http').createServer(async (request, response) => {
    const key = `${port}:${count++ % 64}`;
    const body = await request.toArray().catch(() => null);
    if (body)
      response.end((await redis.multi().set(key, Buffer.concat(body)).getdelBuffer(key).exec())[1][1]);
  });
  server.listen(port, '127.0.0.1', () => send('listening'));
  await new Promise(() => {});
}

/** A request may fail, as on TCP. But whatever comes back with a 200 must be a prefix of its body, and whole if it ends. */
async function load({ require }, port, seed) {
  const http = require('node:http');
  const { once } = require('node:events');
  const { pattern, seeded } = require('./test/support/data.cjs');
  const [agent, random] = [new http.Agent({ keepAlive: true }), seeded(seed)];
  const results = { shm: 0, tcp: 0, failed: 0, wrong: 0 };
  async function ask() {
    const body = pattern(random(random(20) === 0 ? 400_000 : 2000), random(60_000));
    const request = http
      .request({ host: '127.0.0.1', port, method: 'PUT', agent })
      .on('error', () => {})
      .end(body);
    const [response] = await once(request, 'response');
    const { transport } = response.socket;
    let offset = 0;
    for await (const chunk of response) {
      if (response.statusCode === 200 && !chunk.equals(body.subarray(offset, offset + chunk.length)))
        results.wrong++;
      offset += chunk.length;
    }
    results[response.statusCode !== 200 ? 'failed' : offset === body.length ? transport : 'wrong']++;
  }
  setInterval(() => console.log(JSON.stringify(results)), 200);
  await Promise.all(
    Array.from({ length: 4 }, async () => {
      for (;;) await ask().catch(() => results.failed++);
    }),
  );
}

function heldBy({ pid }) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const kibibytes = (name) => Number(status.match(`${name}:\\s*(\\d+)`)[1]);
  return {
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    mappings: readFileSync(`/proc/${pid}/maps`, 'utf8').match(/memfd:/g)?.length ?? 0,
    mebibytes: (kibibytes('RssAnon') + kibibytes('RssShmem')) / 1024,
  };
}

test('every byte is right, and descriptors, mappings and memory stay flat', async (context) => {
  needsRootAnd(context, '/usr/sbin/nginx');
  const [redisPort, port, ...servicePorts] = [
    await freePort(),
    await freePort(),
    await freePort(),
    await freePort(),
  ];
  const redis = local.spawn(
    ['redis-server', '--bind', '127.0.0.1', '--port', redisPort, '--save', '', '--dir', folder],
    underLibrary(ANYONE),
  );
  await untilListening(redisPort);
  const startService = (index) =>
    nodeUnderBoth(service, [servicePorts[index], redisPort], ANYONE, FIXED_HEAP);
  const services = [0, 1].map(startService);
  await Promise.all(services.map((each) => each.next()));
  const http = `client_body_buffer_size 1m;
    upstream api { ${servicePorts.map((each) => `server 127.0.0.1:${each} max_fails=0;`).join(' ')} keepalive 16; }
    server { listen 127.0.0.1:${port};
      location / { proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; } }`;
  const nginx = await runNginx(context, { port, http, env: ANYONE, errorLog: '/dev/null' });

  const startClient = (seed) => nodeUnderBoth(load, [port, seed], ANYONE, FIXED_HEAP);
  const clients = [1, 2].map(startClient);
  const latestOf = ({ stdout }) => JSON.parse(stdout.split('\n').at(-2) ?? '{"wrong":0}');
  const replace = async (list, start) => {
    list[1].kill('SIGKILL');
    expect((await list[1].exit()).signal).toBe('SIGKILL');
    list[1] = start();
  };
  const random = seeded(1);
  const disturbances = [
    () => process.kill(nginx.pid, 'SIGHUP'),
    () => process.kill(Number(childrenOf(nginx).at(-1)), 'SIGKILL'),
    () => local.run(['redis-cli', '-p', redisPort, 'bgsave']),
    () => replace(services, () => startService(1)),
    () => replace(clients, () => startClient(random(1e6))),
  ];
  const lasting = { redis, nginx, service: services[0], client: clients[0] };
  const samples = [];
  for (const end = Date.now() + SECONDS * 1000; Date.now() < end; ) {
    await sleep(2000);
    for (const client of clients) expect(latestOf(client).wrong).toBe(0);
    samples.push(Object.fromEntries(Object.entries(lasting).map(([name, each]) => [name, heldBy(each)])));
    await random.pick(disturbances)();
  }

  const results = latestOf(clients[0]);
  expect(results.shm).toBeGreaterThan(results.tcp);
  expect(results.failed).toBeLessThan(results.shm / 20);
  expect((await stat(redis.pid))[0].totals.transports.shm.connections).toBeGreaterThan(1);
  const quarter = Math.floor(samples.length / 4);
  const median = (part, name, measure) =>
    part.map((each) => each[name][measure]).sort((a, b) => a - b)[quarter >> 1];
  for (const name of Object.keys(lasting)) {
    for (const measure of ['descriptors', 'mappings', 'mebibytes']) {
      const [early, late] = [samples.slice(quarter, 2 * quarter), samples.slice(-quarter)].map((part) =>
        median(part, name, measure),
      );
      console.log(name, measure, early, late);
      expect(late, `${measure} of ${name}`).toBeLessThanOrEqual(1.2 * early + 8);
    }
  }
  console.log(results);
});
