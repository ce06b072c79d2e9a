import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import { bothReadersStall } from '../support/scenarios/volume.mjs';
import {
  allClosed,
  countFromNow,
  KiB,
  local,
  MiB,
  pair,
  pattern,
  readPattern,
  SMALL_RING,
  sharedBytes,
  sleep,
  subscribe,
  transfer,
  until,
  writePattern,
} from './common.mjs';

describe('slow start', () => {
  test('a connection begins with seven small buffers, and small talk leaves it so', async () => {
    const { client, peer } = await pair();
    for (let i = 0; i < 20; i++) await transfer(client, peer, 100);
    for (const socket of [client, peer]) {
      expect(socket.sdpInfo()).toMatchObject({
        transport: 'shm',
        state: 'established',
        sendSize: 2048,
        recvSize: 2048,
        recvCredits: 7,
        recvWindow: 64 * KiB,
        bufferBytes: SMALL_RING,
        resizes: 0,
      });
    }
    expect(net.stats()).toMatchObject({ bufferBytes: 2 * SMALL_RING, largeSockets: 0 });
  });

  test('a bulk stream grows buffers and window, in its own direction alone', async () => {
    const sdp = { maxRecvSize: 32 * KiB, recvWindow: 50 * KiB, rcvbufScale: 4 };
    const { client, peer } = await pair({ server: { sdp } });
    const counted = countFromNow();
    const resizes = subscribe('sdp-net:resize');
    await transfer(client, peer, MiB);

    expect(client.sdpInfo()).toMatchObject({ sendSize: 32 * KiB, recvSize: 2048, resizes: 1 });
    expect(peer.sdpInfo()).toMatchObject({ sendSize: 2048, recvSize: 32 * KiB, recvWindow: 200 * KiB });
    expect(counted()).toMatchObject({ resizesGranted: 1, largeSockets: 1 });
    expect(counted().creditStalls).toBeGreaterThan(0);
    expect(resizes.map(({ socket, ...sizes }) => [[peer, client].indexOf(socket), sizes])).toEqual([
      [0, { sendSize: 2048, recvSize: 32 * KiB }],
      [1, { sendSize: 32 * KiB, recvSize: 2048 }],
    ]);
  });

  test('in a grown stream, credit updates are under one message in eight', async () => {
    const { client, peer } = await pair();
    await transfer(client, peer, MiB);
    const counted = countFromNow();
    await transfer(client, peer, 32 * MiB);
    const { data, creditUpdate } = counted().sent;
    expect(creditUpdate / (data + creditUpdate)).toBeLessThan(1 / 8);
  });
});

test('idleness gives back the grown buffers, their slot and their pages, and they can grow again', async () => {
  const { client, peer } = await pair();
  const counted = countFromNow();
  await Promise.all([transfer(client, peer, 8 * MiB), transfer(peer, client, 8 * MiB)]);
  expect(counted().resizesGranted).toBeGreaterThanOrEqual(2);
  expect(sharedBytes()).toBeGreaterThan(MiB);

  await until(() => net.stats().largeSockets === 0 && sharedBytes() < 256 * KiB);
  expect(counted().shrinks).toBe(counted().resizesGranted);
  for (const socket of [client, peer]) {
    expect(socket.sdpInfo()).toMatchObject({ sendSize: 2048, recvSize: 2048, bufferBytes: SMALL_RING });
  }
  await transfer(client, peer, MiB);
  expect(peer.sdpInfo().recvSize).toBeGreaterThan(32 * KiB);
});

test.each([
  ['end', (socket) => socket.resume().end()],
  ['destroy', (socket) => socket.destroy()],
  ['resetAndDestroy', (socket) => socket.resetAndDestroy()],
])('every byte and slot is counted, and comes back after %s()', async (_, finish) => {
  const { client, peer } = await pair();
  await Promise.all([transfer(client, peer, MiB), transfer(peer, client, MiB)]);
  for (const socket of [client, peer])
    socket
      .on('error', () => {})
      .pause()
      .write(Buffer.alloc(8 * MiB));
  await until(() => peer.sdpInfo().unreadBytes > 0 && client.sdpInfo().unreadBytes > 0);
  // The rest is recycled chunks, until they have lain unused for a while.
  await until(() => net.stats().bufferBytes === client.sdpInfo().bufferBytes + peer.sdpInfo().bufferBytes);

  finish(client);
  peer.resume();
  await allClosed();
  expect(net.stats()).toMatchObject({ bufferBytes: 0, largeSockets: 0 });
});

describe('a reader that stops', () => {
  // Node may take its first chunk after the window has closed, which is too little to open it again.
  const takenIn = (socket) => socket.sdpInfo().unreadBytes + socket.readableLength;

  test.each([0, 2 * MiB])('stops its writer within bounds, having read %i bytes', async (first) => {
    const { client, peer } = await pair();
    if (first) await transfer(client, peer, first);
    peer.pause();
    const written = writePattern(client, 32 * MiB).then(() => client.end());
    await until(() => takenIn(peer) >= 4 * MiB);
    await sleep(50);

    const { recvWindow, recvSize, unreadBytes } = peer.sdpInfo();
    expect(unreadBytes).toBeLessThanOrEqual(recvWindow + 7 * recvSize);
    expect(client.sdpInfo().unsentBytes).toBeLessThanOrEqual(4 * MiB);
    expect(peer.sdpInfo().bufferBytes).toBeLessThan(5 * MiB);
    expect((await Promise.all([readPattern(peer), written]))[0]).toBe(32 * MiB);
  });

  test('starves no other connection, even of a small budget', async () => {
    net.configure({ memoryLimit: 4 * MiB });
    const stuck = await pair();
    stuck.client.write(pattern(16 * MiB));
    await until(() => takenIn(stuck.peer) >= stuck.peer.sdpInfo().recvWindow);

    const { client, peer } = await pair();
    await transfer(client, peer, 8 * MiB);
    expect(peer.sdpInfo().recvSize).toBeGreaterThan(2048);
  });

  test('at both ends costs no CPU and no growth', () =>
    bothReadersStall({ transport: 'shm', a: local, b: local }, 16 * MiB));
});
