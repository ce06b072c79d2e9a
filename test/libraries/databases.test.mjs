// pg and ioredis, unchanged, against real servers that know nothing of SDP.
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync } from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { expect, test } from 'vitest';
import { preloaded, scratch } from '../preload/support.mjs';
import { listen, local, needs } from '../support/index.mjs';

const POSTGRES_VERSIONS = '/usr/lib/postgresql';
const REDIS = '/usr/bin/redis-server';
const NOBODY = 65_534;

async function freePort() {
  const { server, port } = await listen(net.createServer());
  await new Promise((resolve) => server.close(resolve));
  return port;
}

async function relay({ require, send }, port) {
  const net = require('node:net');
  const server = net.createServer({ allowHalfOpen: true }, (near) => {
    const far = net.connect({ port, host: '127.0.0.1', allowHalfOpen: true });
    require('node:stream').pipeline(near, far, near, () => {});
  });
  await require('node:events').once(server.listen(0, '127.0.0.1'), 'listening');
  send(server.address().port);
}

/** Runs `client` straight at the server, and then through a relay that takes SDP. */
async function expectBothWays(client, port, result) {
  const direct = await preloaded(client, { args: [port] }).result();
  expect(direct).toEqual({ result, transport: 'tcp', reason: 'SDP_NO_LISTENER' });
  const relayPort = await preloaded(relay, { args: [port] }).next();
  expect(await preloaded(client, { args: [relayPort] }).result()).toEqual({ result, transport: 'shm' });
}

test('pg reaches PostgreSQL', { timeout: 90_000 }, async (context) => {
  const bin = (existsSync(POSTGRES_VERSIONS) ? readdirSync(POSTGRES_VERSIONS) : [])
    .map((version) => path.join(POSTGRES_VERSIONS, version, 'bin'))
    .find((directory) => existsSync(path.join(directory, 'initdb')));
  needs(context, bin, 'PostgreSQL is not installed; .ci/install installs it');

  const data = path.join(scratch, 'postgres');
  mkdirSync(data);
  // PostgreSQL refuses to run as root.
  const uid = process.getuid() === 0 ? NOBODY : undefined;
  if (uid) chownSync(data, uid, uid);
  chmodSync(scratch, 0o711);
  const options = { uid, cwd: data };
  await local.run(
    [`${bin}/initdb`, '-D', data, '-U', 'test', '-A', 'trust', '--no-sync', '--no-locale'],
    options,
  );
  const port = await freePort();
  const server = local.spawn(
    [`${bin}/postgres`, '-D', data, '-h', '127.0.0.1', '-p', port, '-k', '', '-F'],
    options,
  );
  // Killed outright, it would leave its shared memory behind.
  context.onTestFinished(async () => {
    server.kill('SIGQUIT');
    await server.exit();
  });
  await server.printed(/ready to accept connections/);

  async function client({ require }, port) {
    const db = new (require('pg').Client)({ host: '127.0.0.1', port, user: 'test', database: 'postgres' });
    await db.connect();
    const blob = require('./test/support/data.cjs').pattern(1e6);
    const echoed = await db.query('select $1::bytea as blob', [blob]);
    const { rows } = await db.query('select generate_series(1, 20000) as n');
    const failure = await db.query('select 1 / 0').catch((error) => error.code);
    const { transport, fallbackReason } = db.connection.stream;
    await db.end();
    const result = [echoed.rows[0].blob.equals(blob), rows.reduce((sum, { n }) => sum + n, 0), failure];
    return { result, transport, reason: fallbackReason?.code };
  }
  await expectBothWays(client, port, [true, 200_010_000, '22012']);
});

test('ioredis reaches Redis', async (context) => {
  needs(context, existsSync(REDIS), 'Redis is not installed; .ci/install installs it');
  const port = await freePort();
  const server = local.spawn([REDIS, '--bind', '127.0.0.1', '--port', port, '--save', ''], { cwd: scratch });
  await server.printed(/Ready to accept connections/);

  async function client({ require }, port) {
    const redis = new (require('ioredis').Redis)(port, '127.0.0.1');
    const blob = require('./test/support/data.cjs').pattern(1e6);
    await redis.flushall();
    await redis.set('blob', blob);
    const counts = await Promise.all(Array.from({ length: 2000 }, () => redis.incr('count')));
    redis.disconnect(true);
    await require('node:events').once(redis, 'ready');
    const result = [counts.every((count, i) => count === i + 1), blob.equals(await redis.getBuffer('blob'))];
    const { transport, fallbackReason } = redis.stream;
    await redis.quit();
    return { result, transport, reason: fallbackReason?.code };
  }
  await expectBothWays(client, port, [true, true]);
});
