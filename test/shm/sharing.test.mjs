// Many connections share one link's memory. test/net/room.test.mjs compares the room of each with TCP's.
import { expect, test } from 'vitest';
import {
  allClosed,
  connect,
  countFromNow,
  echoProcess,
  KiB,
  MiB,
  pair,
  pattern,
  readPattern,
  sharedBytes,
  times,
  transfer,
  writePattern,
} from './common.mjs';

test('hundreds of busy connections share a few megabytes of one link, and every byte arrives', async () => {
  const { port } = await echoProcess();
  const sockets = await Promise.all(times(300, () => connect(port)));
  const message = pattern(300 * KiB);
  const before = sharedBytes();
  const echoes = await Promise.all(sockets.map((socket) => readPattern(socket.end(message))));
  expect(new Set(echoes)).toEqual(new Set([message.length]));
  // How much is in flight depends on the scheduler. A 64 KiB buffer for each end would take 38 MiB.
  expect(sharedBytes() - before).toBeLessThan(24 * MiB);
});

test('long messages that come as their readers close do not use up the link', async () => {
  const { client, peer, server, port } = await pair();
  server.on('connection', (socket) => socket.on('error', () => {}).once('data', () => socket.destroy()));
  for (let i = 0; i < 150; i++) {
    const doomed = (await connect(port)).on('error', () => {});
    await writePattern(doomed, 32 * MiB).catch(() => {});
  }
  const counted = countFromNow();
  await transfer(client, peer, 64 * MiB);
  expect(counted().bytesSent).toBeGreaterThan(4 * MiB);
});

test('chunks that a program keeps are its own', async () => {
  const { client, peer } = await pair();
  const kept = [];
  peer.on('data', (chunk) => kept.push(chunk));
  await writePattern(client, 24 * MiB);
  client.end();
  await allClosed();
  expect(Buffer.concat(kept).equals(pattern(24 * MiB))).toBe(true);
});
