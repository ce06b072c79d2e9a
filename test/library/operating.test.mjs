// What an operator does with a running backend: survey, compare, capture and turn off.
import { expect, test } from 'vitest';
import { cli, start } from '../cli/cli.mjs';
import { copyOfPackage, drive, local, until } from '../support/index.mjs';
import { runNginx } from './nginx.mjs';
import {
  asUser,
  folder,
  freePort,
  LIBRARY,
  needsRootAnd,
  program,
  startEcho,
  stat,
  underLibrary,
  visitEcho,
  wayOf,
} from './support.mjs';

const REDIS = '/usr/bin/redis-server';
const redisCommand = (port) => [
  ...asUser('redis'),
  REDIS,
  '--bind',
  '127.0.0.1',
  '--port',
  port,
  '--save',
  '',
  '--dir',
  folder,
];

async function startRedis(context, options, port) {
  needsRootAnd(context, REDIS);
  port ??= await freePort();
  const server = local.spawn(redisCommand(port), options);
  await server.printed(/Ready to accept connections/);
  return { server, port };
}

/** Asks Redis for a count, again and again, on one connection. */
async function startCounter(port, options) {
  const client = drive(options);
  await client.run(({ require, kept }, port) => {
    kept.redis = new (require('ioredis').Redis)(port, '127.0.0.1', { retryStrategy: null });
    kept.count = 0;
    (async () => {
      while ((await kept.redis.incr('count')) === ++kept.count)
        await new Promise((done) => setTimeout(done, 1));
      process.exit(1);
    })();
  }, port);
  const state = () => client.run(({ kept }) => [kept.redis.stream?.transport, kept.count]);
  return { client, state, untilOn: (transport) => until(async () => (await state())[0] === transport) };
}

const PRELOADED = { nodeArgs: ['--require', 'sdp-net/register'], env: { SDP_ALLOW_USERS: 'redis' } };
const survey = async (...args) => cli(['survey', '--time', '1', ...args]);
const hopsTo = async (...ports) => {
  const [{ hops }] = (await survey('--json')).messages;
  return ports.map((port) => hops.filter(({ server }) => server.port === port));
};

test('survey finds a hop once, and its settings move that to shared memory', async (context) => {
  const { server, port } = await startRedis(context);
  const { client, state } = await startCounter(port);
  await until(async () => (await state())[1] > 0);
  const [, before] = await state();
  const [{ hops, seconds }] = (await survey('--json')).messages;
  const requests = (await state())[1] - before;
  const found = hops.filter((hop) => hop.server.port === port);
  expect(found).toMatchObject([
    {
      client: { program: 'call.cjs', user: 'root', pids: [client.pid] },
      server: { program: 'redis-server', user: 'redis', pids: [server.pid] },
      connections: 1,
      transport: 'shm',
      settings: {
        client: {
          NODE_OPTIONS: expect.stringMatching(/^--require .*register\.js$/),
          SDP_ALLOW_USERS: expect.stringContaining('redis'),
        },
        server: { LD_PRELOAD: expect.stringMatching(/libsdp-net\.so$/), SDP_ALLOW_USERS: 'root' },
      },
    },
  ]);
  // A request and its answer are two messages.
  expect(found[0].messagesPerSecond * seconds).toBeGreaterThan(0);
  expect(found[0].messagesPerSecond * seconds).toBeLessThanOrEqual(2 * requests + 2);
  expect((await survey()).stdout).toMatch(
    new RegExp(`call.cjs \\(root\\) +redis-server \\(redis\\) +127.0.0.1:${port} .* shared memory`),
  );

  const { settings } = found[0];
  const again = await startRedis(context, { env: { ...settings.server, LD_PRELOAD: LIBRARY } });
  await (await startCounter(again.port, { env: settings.client })).untilOn('shm');
});

test('survey counts short connections, and names a program that the library cannot serve', async (context) => {
  needsRootAnd(context, '/usr/sbin/nginx', '/usr/bin/wrk');
  const port = await freePort();
  await runNginx(context, {
    port,
    env: { SDP_DISABLE: '1' },
    http: `server { listen 127.0.0.1:${port}; return 200 ok; }`,
  });
  local.spawn(['wrk', '-t1', '-c2', '-d20s', '-H', 'Connection: close', `http://127.0.0.1:${port}/`]);
  const echo = await startEcho({}, 'echo-static');
  local.spawn([program('echo'), echo.port, 1e8]);
  const [short, fixed] = await hopsTo(port, echo.port);
  expect(short[0]).toMatchObject({
    server: { program: 'nginx', user: 'www-data' },
    note: expect.stringContaining('too short'),
  });
  expect(short[0].connections).toBeGreaterThan(100);
  expect(fixed).toMatchObject([
    { transport: 'tcp', settings: null, note: 'echo-static is linked statically.' },
  ]);
});

test("doctor's advice for Redis is the library", async (context) => {
  const { port } = await startRedis(context);
  const { stdout } = await cli(['doctor', `127.0.0.1:${port}`]);
  expect(stdout).toMatch(
    /redis-server lacks sdp-net\. Start it with LD_PRELOAD=\S+libsdp-net\.so, .*SDP_ALLOW_USERS/,
  );
});

test("compare counts other users' programs under the library, each connection once", async (context) => {
  needsRootAnd(context, REDIS);
  const port = await freePort();
  const server = redisCommand(port)
    .map((word) => `'${word}'`)
    .join(' ');
  const client = `${asUser('www-data').join(' ')} redis-cli -p ${port}`;
  const script = `${server} >/dev/null & until ss -Htln 'sport = :${port}' | grep -q .; do sleep 0.01; done
    ${client} ping; ${client} -r 1000 ping >/dev/null; kill -9 $!`;
  const env = { SDP_ALLOW_USERS: '*', SDP_NET_PREBUILD: copyOfPackage() };
  const [result] = (await cli(['compare', '-n', '2', '--json', 'sh', '-c', script], { env, cwd: folder }))
    .messages;
  const [PING, PONG] = ['*1\r\n$4\r\nping\r\n'.length, '+PONG\r\n'.length];
  expect(result.transports).toMatchObject({
    shm: { connections: 1, bytesWritten: 1000 * PING, bytesRead: 1000 * PONG },
    tcp: { connections: 1, bytesWritten: PING, bytesRead: PONG },
  });
  expect(Object.keys(result.reasons.SDP_NOT_BUSY.destinations)).toEqual([`127.0.0.1:${port}`]);
});

test.for([
  ['server', 'SIGINT'],
  ['client', 'SIGKILL'],
])('capture of the %s keeps a stream on TCP until %s', async ([end, signal], context) => {
  const { server, port } = await startRedis(context, underLibrary({ SDP_ALLOW_USERS: 'root' }));
  const { client, state, untilOn } = await startCounter(port, PRELOADED);
  const { pid } = end === 'server' ? server : client;
  await untilOn('shm');
  const capture = start(['capture', pid]);
  await capture.printed(/capturing process/);
  await untilOn('tcp');
  const seenByKernel = async () =>
    Number((await local.run(['ss', '-Htni', `dport = :${port}`])).match(/data_segs_out:(\d+)/)[1]);
  const before = await seenByKernel();
  const [, count] = await state();
  await until(async () => (await state())[1] > count + 300);
  expect(await seenByKernel()).toBeGreaterThanOrEqual(before + 300);
  expect((await stat(pid))[0].connections).toMatchObject([
    { transport: 'tcp', fallbackReason: { code: 'SDP_CAPTURED' } },
  ]);
  capture.kill(signal);
  await untilOn('shm');
});

test('a connection that is made during a capture sends no byte by shared memory, even without tcp', async () => {
  const server = drive({ env: { SDP_TRANSPORTS: 'shm' } });
  const port = await server.run(({ serve }) => serve((socket) => socket.pipe(socket)));
  await start(['capture', server.pid]).printed(/capturing process/);
  const seen = await drive().run(async ({ connect, net, once, until }, port) => {
    const socket = await connect({ host: '127.0.0.1', port, sdp: { transports: ['shm'] } });
    socket.write('hello');
    const [echo] = await once(socket, 'data');
    await until(() => socket.transport === 'tcp');
    return [String(echo), net.stats().bytesSent, net.stats().bytesReceived];
  }, port);
  expect(seen).toEqual(['hello', 0, 0]);
});

test('another user can capture nothing, even by the name of the socket', async (context) => {
  needsRootAnd(context);
  const server = drive();
  await server.run(({ serve }) => serve());
  const name = (await local.run(['ss', '-Hxlp'])).match(
    new RegExp(`@(sdp-net/2/operator\\S+).*pid=${server.pid},`),
  )[1];
  const asNobody = 'process.setuid(65534)';
  const guess = `${asNobody}; const fd = addon.connectIn('', '${name}');
    new net.Socket({ fd }).on('data', () => process.exit(1)).on('error', () => {}).write('0 capture')`;
  await local.run([
    process.execPath,
    '-e',
    `const addon = require('node-gyp-build')('.').instantiate(); ${guess}`,
  ]);
  const command = `require('./dist/cli/capture.js').main(['${server.pid}']).catch((error) => console.log(error.message))`;
  const refusal = await local.run([
    process.execPath,
    '-e',
    `require('./dist/cli/capture.js'); ${asNobody}; ${command}`,
  ]);
  expect(refusal).toContain('is not one of yours');
});

test('SDP_DISABLE keeps the library out, whatever the rules', async () => {
  const { server, port } = await startEcho(
    underLibrary({ SDP_DISABLE: '1', SDP_TRANSPORTS: 'shm', SDP_RULES: '/none' }),
  );
  expect(await wayOf(await visitEcho(port, underLibrary()))).toBe('tcp');
  expect(await server.exit()).toMatchObject({ status: 0, stderr: '' });
});
