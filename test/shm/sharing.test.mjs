// Room for one connection, and a fair share of an honest limit for many.
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { exitAheadOfReader, writeBeforeRead } from '../support/scenarios/room.mjs';
import {
  allClosed,
  connect,
  echoProcess,
  KiB,
  local,
  MiB,
  pair,
  pattern,
  readPattern,
  sharedBytes,
  sleep,
  times,
  transfer,
  until,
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
  await transfer(client, peer, 16 * MiB);
});

test('with memoryLimit used up by stalled readers, it holds, and another connection still moves', async () => {
  const { client, peer, server, port } = await pair();
  const readers = [];
  server.on('connection', (socket) => readers.push(socket));
  const writers = await Promise.all(times(100, () => connect(port)));
  await until(() => readers.length === writers.length);
  // Each now has credit for far more than the limit leaves.
  for (const reader of readers) reader.resume();
  await Promise.all(writers.map((writer) => writePattern(writer, 300 * KiB)));
  await until(() => readers.every((reader) => reader.bytesRead === 300 * KiB));
  const { memoryLimit } = net.configure({ memoryLimit: net.stats().bufferBytes + MiB });

  const rest = pattern(MiB, 300 * KiB);
  for (const reader of readers) reader.pause();
  for (const writer of writers) writer.end(rest);
  for (let i = 0; i < 20; i++) {
    await sleep(10);
    expect(net.stats().bufferBytes).toBeLessThanOrEqual(memoryLimit);
  }
  await transfer(client, peer, 256 * KiB);
  const remainders = await Promise.all(readers.map((reader) => reader.toArray()));
  expect(remainders.every((chunks) => Buffer.concat(chunks).equals(rest))).toBe(true);
});

test('a newcomer gets the only slot from a connection that never stops using it', async () => {
  net.configure({ maxLargeSockets: 1 });
  const pairs = [await pair(), await pair()];
  const grown = ({ peer }) => peer.sdpInfo().recvSize > 2048;
  for (const ends of pairs) {
    await until(async () => {
      await Promise.all(
        pairs.slice(0, pairs.indexOf(ends) + 1).map(({ client, peer }) => transfer(client, peer, 256 * KiB)),
      );
      expect(net.stats().largeSockets).toBeLessThanOrEqual(1);
      return grown(ends);
    });
  }
});

test('recycled chunks are counted, and those that a program keeps hold nothing else', async () => {
  const { client, peer } = await pair();
  const kept = [];
  peer.on('data', (chunk) => kept.push(chunk));
  await transfer(client, peer, 24 * MiB);
  const ofChunks = () => net.stats().bufferBytes - client.sdpInfo().bufferBytes - peer.sdpInfo().bufferBytes;
  expect(ofChunks()).toBeGreaterThan(MiB);
  await until(() => ofChunks() === 0);
  client.end();
  await allClosed();
  expect(Buffer.concat(kept).equals(Buffer.alloc(24 * MiB))).toBe(true);
});
