import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import plain from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import net from 'sdp-net';
import { expect, onTestFinished, test } from 'vitest';
import {
  closed,
  connect,
  drive,
  echo,
  echoed,
  host,
  listen,
  local,
  needs,
  pair,
  patient,
  project,
  serve,
  shmOnly,
} from './common.mjs';

function scratchDirectory() {
  const directory = mkdtempSync(path.join(tmpdir(), 'sdp-net-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

test('a plain server gives SDP_NO_LISTENER, on the error too', async () => {
  const { port } = await listen(plain.createServer(echo));
  const { fallbackReason } = await connect(port, { sdp: patient }, 'tcp');
  expect(fallbackReason).toEqual({
    code: 'SDP_NO_LISTENER',
    message: expect.stringContaining('Give the server sdp-net'),
  });
  const error = await closed(net.connect({ host, port, sdp: shmOnly }));
  expect(error).toMatchObject({ code: 'ECONNREFUSED', address: host, port, fallbackReason });
});

test('the reason is on the error when a name has several addresses', async () => {
  const { port } = await listen(plain.createServer(echo));
  const addresses = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
  const lookup = (_name, _options, callback) => callback(null, addresses);
  const error = await closed(net.connect({ host: 'two', port, lookup, sdp: shmOnly }));
  expect(error).toMatchObject({ code: 'ECONNREFUSED', fallbackReason: { code: 'SDP_NO_LISTENER' } });
});

test('there is no reason where only TCP was allowed', async () => {
  const { port, sockets } = await serve(echo, { sdp: { transports: ['tcp'] } });
  const socket = await connect(port, {}, 'tcp');
  await echoed(socket, 'x');
  expect([socket, ...sockets].map((each) => each.fallbackReason)).toEqual([undefined, undefined]);
});

test('a host with no RDMA says what it lacks, to clients and servers', async (context) => {
  needs(context, net.devices().length === 0, 'needs a host with no RDMA device');
  const { server, port, sockets } = await serve(echo, { sdp: { transports: ['rdma', 'tcp'] } });
  expect(server.transports).toEqual(['tcp']);
  const socket = await connect(port, { sdp: { transports: ['rdma', 'tcp'] } }, 'tcp');
  await echoed(socket, 'x');
  const { fallbackReason } = socket;
  expect(fallbackReason.code).toMatch(/^SDP_(NO_DEVICE|NO_LIBRARY|NOT_BUILT)$/);
  expect([...sockets][0].fallbackReason).toEqual(fallbackReason);

  const sdp = { transports: ['rdma'] };
  expect(await closed(net.connect({ host, port, sdp }))).toMatchObject({
    syscall: 'connect',
    fallbackReason,
  });
  const [error] = await once(net.createServer({ sdp }).listen(0, host), 'error');
  expect(error).toMatchObject({ syscall: 'listen', fallbackReason });
});

test('RDMA libraries that will not load give SDP_NO_LIBRARY, and shm still works', async (context) => {
  const directory = scratchDirectory();
  for (const name of ['libibverbs.so.1', 'librdmacm.so.1']) writeFileSync(path.join(directory, name), '');
  const { port } = await serve(echo);
  const seen = await drive({ env: { LD_LIBRARY_PATH: directory } }).run(
    async ({ net, connect }, options) => [
      (await connect({ ...options, sdp: { transports: ['rdma', 'tcp'] } })).fallbackReason.code,
      (await connect({ ...options, sdp: { transports: ['shm', 'rdma'] } })).transport,
      net.devices(),
    ],
    { host, port },
  );
  needs(context, seen[0] !== 'SDP_NOT_BUILT', 'needs a build with the RDMA headers');
  expect(seen).toEqual(['SDP_NO_LIBRARY', 'shm', []]);
});

test('a limit on file size, which shared memory is under too, gives SDP_SYSTEM_ERROR', async () => {
  const { port } = await serve(echo);
  const reason = await drive({ under: ['prlimit', '--fsize=100000'] }).run(
    async ({ connect }, options) => (await connect(options)).fallbackReason,
    { host, port, sdp: patient },
  );
  expect(reason).toEqual({ code: 'SDP_SYSTEM_ERROR', message: expect.stringContaining('File too large') });
});

test('a missing addon gives SDP_NO_ADDON, and all else works on TCP', async () => {
  const copy = scratchDirectory();
  for (const name of ['dist', 'package.json']) {
    cpSync(path.join(project, name), path.join(copy, name), { recursive: true });
  }
  symlinkSync(path.join(project, 'node_modules'), path.join(copy, 'node_modules'));
  const seen = await local.call(async ({ require }, copy) => {
    const { once } = require('node:events');
    delete process.env.SDP_NET_PREBUILD; // .ci/sanitize names its addon there.
    const net = require(copy);
    const server = net
      .createServer((socket) => socket.end(socket.fallbackReason.code))
      .listen(0, '127.0.0.1');
    await once(server, 'listening');
    const where = { host: '127.0.0.1', port: server.address().port };
    const socket = net.connect(where);
    const [atServer] = await socket.setEncoding('utf8').toArray();
    const sdp = { transports: ['shm'] };
    const [[connectError], [listenError]] = await Promise.all([
      once(net.connect({ ...where, sdp }), 'error'),
      once(net.createServer({ sdp }).listen(0, '127.0.0.1'), 'error'),
    ]);
    server.close();
    const reasons = [socket, connectError, listenError].map((each) => each.fallbackReason.code);
    return { codes: [atServer, ...reasons], stats: net.stats(), devices: net.devices() };
  }, copy);
  expect(seen.codes).toEqual(Array(4).fill('SDP_NO_ADDON'));
  expect(seen).toMatchObject({ stats: { fallbacks: { SDP_NO_ADDON: 2 } }, devices: [] });
  expect(Object.keys(seen.stats).sort()).toEqual(Object.keys(net.stats()).sort());
});

test('a socket that is given to a child gives SDP_PASSED_ON at both ends', async () => {
  const { client, peer } = await pair();
  const changes = Promise.all([client, peer].map((socket) => once(socket, 'transportchange')));
  spawnSync('printf', ['from the child'], { stdio: ['ignore', client._handle.fd, 'inherit'] });
  expect((await changes).flat()).toEqual(Array(2).fill({ from: 'shm', to: 'tcp' }));
  expect([client, peer].map((socket) => socket.fallbackReason.code)).toEqual(Array(2).fill('SDP_PASSED_ON'));
  expect(String(await once(peer, 'data'))).toBe('from the child');
});
