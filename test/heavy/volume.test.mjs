import { expect, test } from 'vitest';
import { drive, local } from '../support/index.mjs';
import { bothEndsWrite, churn, longStream, manyAtOnce } from '../support/scenarios/volume.mjs';

const shm = { transport: 'shm', a: local, b: local };
const MiB = 2 ** 20;
const GiB = 2 ** 30;

test('both ends write 100 grown windows at once', () => bothEndsWrite(shm, 100 * MiB));
test('more than 4 GiB cross one connection', () => longStream(shm, 4 * GiB + 5 * MiB + 1, MiB));
test('one write holds 1 GiB', () => longStream(shm, GiB, GiB));

test('10,000 connections at once cost about ten times what 1,000 do', async () => {
  const few = await manyAtOnce(shm, 1000);
  const many = await manyAtOnce(shm, 10_000);
  expect(many.cpu / few.cpu).toBeLessThan(12);
  expect(many.bytes / few.bytes).toBeLessThan(12);
});

test('100,000 connections, a third of them aborted, leave nothing behind', () => churn(shm, 100_000, 50));

test('the memory that stalled readers took goes back to the system', async () => {
  const { peak, rest } = await drive({ env: { SDP_TRANSPORTS: 'shm' } }).run(
    async ({ kept, serve, connect, sharedBytes, sleep, until }) => {
      const anonymous = () => process.memoryUsage.rss() - sharedBytes();
      const before = anonymous();
      // With onread, no chunk is left for the collector.
      const onread = { buffer: Buffer.alloc(65_536), callback() {} };
      const chunk = Buffer.alloc(4 << 20);
      const port = await serve((socket) => socket.write(chunk));
      const readers = await Promise.all(
        Array.from({ length: 150 }, async () => (await connect({ host: '127.0.0.1', port, onread })).pause()),
      );
      await until(() => readers.every((socket) => socket.sdpInfo().unreadBytes >= 1 << 20));
      const peak = anonymous() - before;
      // The program goes on allocating, so something comes to lie above those bytes.
      kept.later = Array.from({ length: 200 }, () => Buffer.allocUnsafeSlow(60_000));
      await sleep(1100);
      for (const socket of readers) socket.resume();
      await until(() => readers.every((socket) => socket.bytesRead === chunk.length));
      await until(() => anonymous() - before < peak / 3, 10_000).catch(() => {});
      return { peak, rest: anonymous() - before };
    },
  );
  expect(peak).toBeGreaterThan(100 * MiB);
  expect(rest).toBeLessThan(peak / 3);
});
