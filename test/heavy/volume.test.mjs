import { expect, test } from 'vitest';
import { drive, local } from '../support/index.mjs';
import { bothEndsWrite, churn, longStream, manyAtOnce } from '../support/scenarios/volume.mjs';

const shm = { transport: 'shm', a: local, b: local };
const MiB = 2 ** 20;
const GiB = 2 ** 30;

test('both ends write 100 grown windows at once', () => bothEndsWrite(shm, 100 * MiB));
test('more than 4 GiB cross one connection', () => longStream(shm, 4 * GiB + 5 * MiB + 1, MiB));
test('one write holds 1 GiB', () => longStream(shm, GiB, GiB));

test('10,000 connections at once take about ten times the memory that 1,000 do', async () => {
  const few = await manyAtOnce(shm, 1000);
  const many = await manyAtOnce(shm, 10_000);
  expect(many.bytes / few.bytes).toBeLessThan(12);
});

// The young generation of a recent V8 would otherwise grow by more than a leak that this looks for.
test('30,000 connections, a third of them aborted, leave nothing behind', () =>
  churn({ ...shm, nodeArgs: ['--max-semi-space-size=4'] }, 30_000, 50));

test('the memory that stalled readers took goes back to the system', async () => {
  const { peak, rest } = await drive({ env: { SDP_FALLBACK_DELAY: 20_000 } }).run(
    async ({ net, serve, connect, sharedBytes, until }) => {
      // With onread, no chunk is left for the collector.
      const onread = { buffer: Buffer.alloc(65_536), callback() {} };
      const chunk = Buffer.alloc(4 << 20);
      const writers = [];
      const port = await serve((socket) => writers.push(socket));
      const readers = [];
      while (readers.length < 50) readers.push(await connect({ host: '127.0.0.1', port, onread }));
      const send = () => {
        for (const socket of writers) socket.write(chunk);
      };
      const received = (count) =>
        until(() => readers.every(({ bytesRead }) => bytesRead === count * chunk.length));
      // The first round grows the buffers, so that the second goes into shared memory.
      send();
      await received(1);
      for (const socket of readers) socket.pause();
      send();
      await until(() => readers.every((socket) => socket.sdpInfo().unreadBytes > 0));
      const peak = sharedBytes();
      for (const socket of readers) socket.resume();
      await received(2);
      await until(() => net.stats().bufferBytes < 3 << 20);
      return { peak, rest: sharedBytes() };
    },
  );
  expect(peak).toBeGreaterThan(8 * MiB);
  expect(rest).toBeLessThan(2 * MiB);
});
