// A socket's descriptor is the kernel's connection, and Node's calls on it reach the same stream as the socket's own.
import { once } from 'node:events';
import fs from 'node:fs';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import net from 'sdp-net';
import { expect, onTestFinished, test } from 'vitest';
import { local, owned, pattern, readAll, readPattern, serve, until } from '../support/index.mjs';
import { PATIENT_OPTIONS } from './transports.mjs';

/** With default options. The accepted end is paused. */
async function joinedPair() {
  const { server, port } = await serve(undefined, { pauseOnConnect: true });
  const client = owned(net.connect({ host: '127.0.0.1', port, ...PATIENT_OPTIONS }));
  const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
  expect([client.transport, peer.transport]).toEqual(['shm', 'shm']);
  return { client, peer, port };
}

/** Gives a function that makes a call of node:fs in a worker, which has not loaded sdp-net. */
function fsOfWorker() {
  const source = `const { parentPort } = require('node:worker_threads');
    parentPort.on('message', ([name, ...args]) => parentPort.postMessage([require('node:fs')[name](...args), args[1]]));`;
  const worker = new Worker(source, { eval: true, execArgv: [] });
  onTestFinished(() => worker.terminate());
  return async (...call) => {
    worker.postMessage(call);
    return (await once(worker, 'message'))[0];
  };
}

const halves = (bytes) => [bytes.subarray(0, 20), bytes.subarray(20)];

test("writes to the descriptor, from any thread, keep their order with the socket's own", async () => {
  const { client, peer } = await joinedPair();
  const { fd } = client._handle;
  const inWorker = fsOfWorker();
  const ways = [
    (bytes) => client.write(bytes),
    (bytes) => fs.writeSync(fd, bytes),
    (bytes) => fs.writevSync(fd, halves(bytes)),
    (bytes) => promisify(fs.write)(fd, bytes),
    (bytes) => promisify(fs.writev)(fd, halves(bytes)),
    (bytes) => inWorker('writeSync', fd, bytes),
  ];
  const length = readPattern(peer);
  const { bytesSent } = net.stats();
  let total = 0;
  for (const write of ways) {
    await write(pattern(50, total));
    total += 50;
    // So each way must also wake a reader that is asleep.
    await until(() => peer.bytesRead === total);
  }
  expect(net.stats().bytesSent - bytesSent).toBe(total);
  for (const size of [50, 3000, 40_000, 50]) {
    for (const write of ways) {
      await write(pattern(size, total));
      total += size;
    }
  }
  client.end();
  expect([await length, client.transport]).toEqual([total, 'shm']);
});

test("reads of the descriptor, from any thread, keep their order with the socket's own", async () => {
  const { client, peer } = await joinedPair();
  const { fd } = peer._handle;
  const inWorker = fsOfWorker();
  expect(() => fs.readSync(fd, Buffer.alloc(1))).toThrow(expect.objectContaining({ code: 'EAGAIN' }));
  const { bytesSent } = net.stats();
  client.end(pattern(250));
  expect(net.stats().bytesSent - bytesSent).toBe(250);

  const pieces = Array.from({ length: 3 }, () => Buffer.alloc(50));
  fs.readSync(fd, pieces[0]);
  fs.readvSync(fd, halves(pieces[1]));
  await promisify(fs.read)(fd, pieces[2], 0, 50, null);
  pieces.push((await inWorker('readSync', fd, Buffer.alloc(50)))[1], await readAll(peer));
  expect([Buffer.concat(pieces), peer.transport]).toEqual([pattern(250), 'shm']);
});

test('a program that only polls the descriptors, and never turns its loop, moves any amount', async () => {
  const { client, peer } = await joinedPair();
  const bytes = pattern(20e6);
  const copy = Buffer.alloc(bytes.length);
  const orNothing = (call) => {
    try {
      return call();
    } catch (error) {
      if (error.code !== 'EAGAIN') throw error;
      return 0;
    }
  };
  const deadline = performance.now() + 20_000;
  for (let written = 0, read = 0; read < bytes.length && performance.now() < deadline; ) {
    if (written < bytes.length) written += orNothing(() => fs.writeSync(client._handle.fd, bytes, written));
    read += orNothing(() => fs.readSync(peer._handle.fd, copy, read, Math.min(30_000, copy.length - read)));
  }
  expect([copy.equals(bytes), client.transport]).toEqual([true, 'shm']);
});

test('a blocking socket returns to TCP, with its unread bytes', async () => {
  const { client, peer } = await joinedPair();
  client.write('unread');
  const changes = Promise.all([client, peer].map((socket) => once(socket, 'transportchange')));
  peer._handle.setBlocking(true);
  const buffer = Buffer.alloc(10);
  expect(buffer.toString('utf8', 0, fs.readSync(peer._handle.fd, buffer))).toBe('unread');
  expect((await changes).flat()).toMatchObject([{ to: 'tcp' }, { to: 'tcp' }]);
});

test('ss lists both ends of each connection, with their process and descriptor', async () => {
  for (const { client, peer, port } of [await joinedPair(), await joinedPair()]) {
    const listing = await local.run([
      'ss',
      '-Htnp',
      'state',
      'established',
      `sport = ${port} or dport = ${port}`,
    ]);
    const rows = [...listing.matchAll(/127\.0\.0\.1:(\d+) +127\.0\.0\.1:(\d+) .*pid=(\d+),fd=(\d+)/g)];
    const expected = [client, peer].map((end) => [
      end.localPort,
      end.remotePort,
      process.pid,
      end._handle.fd,
    ]);
    expect(rows.map((row) => row.slice(1).map(Number)).sort()).toEqual(expected.sort());
  }
});
