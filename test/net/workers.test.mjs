import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';

const env = { SDP_TRANSPORTS: 'shm' };

test('a terminated worker frees its ports, buffers, descriptors and mappings', async () => {
  const rounds = await local
    .node(
      async ({ net, require }) => {
        const { once } = require('node:events');
        const { readdirSync, readFileSync } = require('node:fs');
        const { Worker } = require('node:worker_threads');
        const { until } = require('./test/support/wait.cjs');
        const busyWorker = `
          const net = require('sdp-net');
          const { parentPort, workerData } = require('node:worker_threads');
          const server = net.createServer((socket) => socket.on('error', () => {}).pipe(socket));
          server.listen(workerData, '127.0.0.1', () => {
            const own = net.connect(server.address().port, '127.0.0.1');
            own.pipe(own).write(Buffer.alloc(500_000));
            parentPort.postMessage(server.address().port);
          });`;
        const held = () => ({
          bufferBytes: net.stats().bufferBytes,
          largeSockets: net.stats().largeSockets,
          mappings: readFileSync('/proc/self/maps', 'utf8').match(/memfd:/g)?.length ?? 0,
        });
        const rounds = [];
        for (let port = 0; rounds.length < 3; ) {
          const worker = new Worker(busyWorker, { eval: true, workerData: port });
          [port] = await once(worker, 'message');
          const client = net.connect(port, '127.0.0.1').on('error', () => {});
          client.pipe(client).write(Buffer.alloc(500_000));
          await until(() => client.bytesRead > 2e6);
          const during = held();
          await worker.terminate();
          await until(() => client.destroyed && Object.values(held()).every((count) => count === 0));
          rounds.push({
            during,
            transport: client.transport,
            descriptors: readdirSync('/proc/self/fd').length,
          });
        }
        return rounds;
      },
      { env },
    )
    .result();
  for (const { during, transport, descriptors } of rounds) {
    expect(Math.min(...Object.values(during))).toBeGreaterThan(0);
    expect([transport, descriptors]).toEqual(['shm', rounds[0].descriptors]);
  }
});

test('a worker that exits sends what it had accepted, and has options of its own', async () => {
  const result = await local
    .node(
      async ({ net, require }) => {
        const { once } = require('node:events');
        const { Worker } = require('node:worker_threads');
        const { readPattern } = require('./test/support/data.cjs');
        net.configure({ fallbackDelay: 1, maxBacklog: 77 });
        const server = net.createServer();
        await once(server.listen(0, '127.0.0.1'), 'listening');
        const source = `
          const net = require('sdp-net');
          const { parentPort, workerData } = require('node:worker_threads');
          const { fallbackDelay, maxBacklog } = net.configure();
          let refusal;
          try { net.configure({ memoryLimit: 1 }); } catch (error) { refusal = error.message; }
          const socket = net.connect(workerData, '127.0.0.1', () => {
            parentPort.postMessage({ fallbackDelay, maxBacklog, refusal, transport: socket.transport });
            socket.write(require('./test/support/data.cjs').pattern(48_000));
            process.exit();
          });`;
        const worker = new Worker(source, { eval: true, workerData: server.address().port });
        const [[report], bytes] = await Promise.all([
          once(worker, 'message'),
          once(server, 'connection').then(([socket]) => readPattern(socket)),
        ]);
        server.close();
        return { ...report, bytes };
      },
      { env },
    )
    .result();
  expect(result).toEqual({
    fallbackDelay: 20,
    maxBacklog: 77,
    refusal: 'The sdp-net option memoryLimit can only be set on the main thread',
    transport: 'shm',
    bytes: 48_000,
  });
});

test('where Node can move a server to a worker, it goes on there over TCP', async () => {
  const outcome = await local.call(async ({ net, require }) => {
    const { once } = require('node:events');
    const { Worker } = require('node:worker_threads');
    const server = net.createServer((socket) => socket.end('main'));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address();
    const source = `require('node:worker_threads').parentPort.once('message', (server) =>
      server.once('connection', (socket) => socket.end('worker', () => server.close())));`;
    const worker = new Worker(source, { eval: true });
    let moved = true;
    try {
      worker.postMessage(server, [server]);
    } catch {
      moved = false;
    }
    const client = net.connect({ port, host: '127.0.0.1', sdp: { fallbackDelay: 20_000 } });
    const answer = String(await once(client, 'data'));
    server.close();
    await worker.terminate();
    return { moved, seen: [answer, client.transport] };
  });
  expect(outcome.seen).toEqual(outcome.moved ? ['worker', 'tcp'] : ['main', 'shm']);
});
