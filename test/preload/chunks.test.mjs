import { expect, test } from 'vitest';
import { preloaded } from './support.mjs';

test("'data' chunks that a worker has given away outlast it, and later connections", async () => {
  async function main({ require }, size) {
    const { once } = require('node:events');
    const { Worker } = require('node:worker_threads');
    const reader = `const { parentPort, workerData } = require('node:worker_threads');
      const socket = require('node:net').connect(workerData, '127.0.0.1', () => parentPort.postMessage(socket.transport));
      socket.on('data', (chunk) => parentPort.postMessage(chunk, [chunk.buffer]));`;
    const letters = ['a', 'b', 'c'];
    const unsent = [...letters];
    const server = require('node:net').createServer((socket) => socket.end(unsent.shift().repeat(size)));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const kept = [];
    for (const _ of letters) {
      const messages = [];
      const worker = new Worker(reader, { eval: true, workerData: server.address().port });
      await once(
        worker.on('message', (message) => messages.push(message)),
        'exit',
      );
      kept.push(messages);
    }
    server.close();
    return kept.map(([transport, ...chunks], index) => [
      transport,
      String(Buffer.concat(chunks)) === letters[index].repeat(size),
    ]);
  }
  const options = { args: [3_000_000], nodeArgs: ['--require', 'sdp-net/register'] };
  expect(await preloaded(main, options).result()).toEqual(Array(3).fill(['shm', true]));
});
