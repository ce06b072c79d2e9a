import { expect, test } from 'vitest';
import { preloaded } from '../preload/support.mjs';

test('@socket.io/sticky spreads SDP clients over its workers, polling and by WebSocket', async () => {
  async function call({ net, require }, port) {
    const answers = [];
    for (const transports of [['websocket'], ['websocket'], ['polling'], ['polling', 'websocket']]) {
      const socket = require('socket.io-client').io(`http://127.0.0.1:${port}`, {
        transports,
        forceNew: true,
        reconnection: false,
      });
      await new Promise((resolve, reject) => socket.on('connect', resolve).on('connect_error', reject));
      const { engine } = socket.io;
      if (engine.transport.name !== transports.at(-1))
        await new Promise((resolve) => engine.once('upgrade', resolve));
      answers.push(await socket.emitWithAck('measure', 'x'.repeat(500_000)));
      socket.close();
    }
    return { answers, ...net.stats().established };
  }
  const port = await preloaded(`${import.meta.dirname}/programs/sticky.cjs`).next();
  const { answers, shm, tcp } = await preloaded(call, { args: [port] }).result();
  expect(answers.map((answer) => answer.slice(0, 2))).toEqual(Array(4).fill([500_000, '127.0.0.1']));
  expect(new Set(answers.map((answer) => answer[2]))).toEqual(new Set([1, 2]));
  expect([shm > 4, tcp]).toEqual([true, 0]);
});
