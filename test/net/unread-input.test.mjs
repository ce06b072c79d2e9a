// An echo server goes away with requests that it has not read. No client may take that for the end of its answers.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { closed, connect, drive, pattern, seeded } from '../support/index.mjs';
import { onEachTransport } from './transports.mjs';

const CLIENTS = 50;

/** `prepare` stops the server reading, and resolves to a function that ends it. */
async function outcomes(port, transport, prepare) {
  const clients = [];
  for (let i = 0; i < CLIENTS; i++) {
    clients.push(await connect(port, {}, transport));
    clients[i].write('echo');
    await once(clients[i], 'data');
  }
  const end = await prepare();
  const errors = Promise.all(clients.map(closed));
  const next = seeded(1);
  const write = (client) => new Promise((done) => client.write(pattern(1 + next(30_000)), done));
  await Promise.all(clients.map(write));
  await end();
  return (await errors).map((error) => error?.code);
}

onEachTransport((transport) => {
  const resets = Array(CLIENTS).fill('ECONNRESET');

  test('exit resets every client', async () => {
    const server = drive();
    const port = await server.run(({ serve }) => serve((socket) => socket.pipe(socket)));
    const prepare = () => {
      server.send({ source: '({ block }) => process.exit(block())', args: [] });
      return server.blocked();
    };
    expect(await outcomes(port, transport, prepare)).toEqual(resets);
  });

  test("a worker's termination resets every client", async () => {
    const server = drive();
    const port = await server.run(async ({ require, once, kept }) => {
      const source = `const { parentPort } = require('node:worker_threads');
        const sockets = [];
        const server = require(process.cwd()).createServer((socket) => sockets.push(socket.pipe(socket)));
        server.listen(0, () => parentPort.postMessage(server.address().port));
        parentPort.on('message', () => {
          // Node stops a worker's JavaScript before its loop, and a last poll in between would read them.
          for (const socket of sockets) socket._handle.readStop();
          parentPort.postMessage('blocking');
          require('./test/support/block.cjs').blockFor(Infinity);
        });`;
      kept.worker = new (require('node:worker_threads').Worker)(source, { eval: true });
      return (await once(kept.worker, 'message'))[0];
    });
    const prepare = async () => {
      await server.run(({ once, kept: { worker } }) => {
        worker.postMessage('block');
        return once(worker, 'message');
      });
      return () => server.run(({ kept }) => kept.worker.terminate());
    };
    expect(await outcomes(port, transport, prepare)).toEqual(resets);
  });
});
