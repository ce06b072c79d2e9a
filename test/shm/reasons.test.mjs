import { once } from 'node:events';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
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
    message: expect.stringContaining('Run the server'),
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
  const reason = await drive({ under: ['prlimit', '--fsize=1000000000'] }).run(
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

test('a listener that is tied to a device gives SDP_SHARED_PORT', async () => {
  const activate = `
import os, socket, sys
listener = socket.socket()
listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'lo')
listener.bind(('127.0.0.1', 0))
listener.set_inheritable(True)
os.execv(sys.argv[1], sys.argv[1:] + [str(listener.fileno())])`;
  const source = `
    const server = require('sdp-net').createServer((socket) => console.log(JSON.stringify(socket.fallbackReason.code)));
    server.listen({ fd: Number(process.argv[1]) }, () => console.log(server.address().port));`;
  const server = local.spawn(['python3', '-c', activate, process.execPath, '-e', source]);
  await connect(await server.next(), { sdp: patient }, 'tcp');
  expect(await server.next()).toBe('SDP_SHARED_PORT');
});

test.for([0, 1])('a server with %i descriptors left gives SDP_SERVER_OUT_OF_FILES', async (left) => {
  const exhaust = ({ net, require, send }, left) => {
    const { openSync, closeSync } = require('node:fs');
    const server = net.createServer().listen(0, '127.0.0.1', () => {
      const files = [];
      try {
        while (files.length < 200) files.push(openSync('/dev/null'));
      } catch {
        for (const fd of files.slice(0, left)) closeSync(fd);
        send(server.address().port);
      }
    });
  };
  const port = await local.node(exhaust, { args: [left], under: ['prlimit', '--nofile=100'] }).next();
  await expect(connect(port)).rejects.toMatchObject({ fallbackReason: { code: 'SDP_SERVER_OUT_OF_FILES' } });
});

test('a directory that is missing gives SDP_BAD_DIRECTORY', async () => {
  const server = net.createServer({ sdp: { transports: ['shm'], directory: '/dev/null/none' } }).listen(0);
  const [[error], [warning]] = await Promise.all([once(server, 'error'), once(process, 'warning')]);
  expect([error.fallbackReason.code, warning.code]).toEqual(Array(2).fill('SDP_BAD_DIRECTORY'));
});

test('every reason has a row in docs/troubleshooting.md', () => {
  const codes = (file, code) => readFileSync(path.join(project, file), 'utf8').match(code).sort();
  expect(codes('docs/troubleshooting.md', /(?<=^\| `)SDP_\w+/gm)).toEqual(
    codes('native/socket/reasons.def', /(?<=^SDP_REASON\(")\w+/gm),
  );
});
