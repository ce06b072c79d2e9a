import { expect, test } from 'vitest';
import { exitAheadOfReader, writeBeforeRead } from '../support/scenarios/room.mjs';
import {
  allClosed,
  connect,
  countFromNow,
  echoProcess,
  KiB,
  local,
  MiB,
  pair,
  pattern,
  readPattern,
  sharedBytes,
  times,
  transfer,
  writePattern,
} from './common.mjs';

const setting = { transport: 'shm', a: local, b: local };

test('both ends can write 4 MiB before either reads', () => writeBeforeRead(setting));

test('all that was accepted arrives, though the writer exits before the reader reads', () =>
  exitAheadOfReader(setting));

test('a reader that stalls while small writes trickle in gets the same room', async () => {
  const { client, peer } = await pair();
  await writePattern(client, 3 * MiB, 1500);
  client.end();
  expect(await readPattern(peer)).toBe(3 * MiB);
});

test('hundreds of busy connections share a few megabytes of one link, and every byte arrives', async () => {
  const { port } = await echoProcess();
  const sockets = await Promise.all(times(300, () => connect(port)));
  const message = pattern(300 * KiB);
  const before = sharedBytes();
  const echoes = await Promise.all(sockets.map((socket) => readPattern(socket.end(message))));
  expect(new Set(echoes)).toEqual(new Set([message.length]));
  expect(sharedBytes() - before).toBeLessThan(12 * MiB);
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
