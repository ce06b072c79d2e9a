import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import { bothReadersStall } from '../support/scenarios/volume.mjs';
import {
  allClosed,
  connect,
  countFromNow,
  drive,
  echoProcess,
  held,
  KiB,
  LINK,
  local,
  MiB,
  pair,
  patient,
  pattern,
  readPattern,
  SMALL_RING,
  sharedBytes,
  sleep,
  subscribe,
  times,
  transfer,
  until,
  writePattern,
} from './common.mjs';

describe('slow start', () => {
  test('a connection begins with seven small buffers, and small talk leaves it so', async () => {
    const counted = countFromNow();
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
    expect(counted()).toMatchObject({ bytesSent: 2000, overflowBytes: 0, largeSockets: 0 });
  });

  test('each message takes a credit, writes go on over TCP when none is left, and credits come back', async () => {
    const { server, port } = await echoProcess();
    const socket = await connect(port, { sdp: patient });
    await server.freeze();
    const counted = countFromNow();
    const credits = [socket.sdpInfo().sendCredits];
    for (let at = 0; at < 10 * 2048; at += 2048) {
      await new Promise((resolve) => socket.write(pattern(2048, at), resolve));
      credits.push(socket.sdpInfo().sendCredits);
    }
    const { bytesSent, overflowBytes, creditStalls } = counted();
    const messages = bytesSent / 2048;
    expect(credits.slice(0, messages + 1)).toEqual(times(messages + 1, (_, index) => credits[0] - index));
    expect([messages >= 3, messages < 7, creditStalls > 0]).toEqual([true, true, true]);
    expect([bytesSent + overflowBytes, socket.transport]).toEqual([10 * 2048, 'shm']);

    const length = readPattern(socket);
    server.thaw();
    await until(() => socket.bytesRead === 10 * 2048 && socket.sdpInfo().sendCredits >= credits[0]);
    socket.end(pattern(100, 10 * 2048));
    expect(await length).toBe(10 * 2048 + 100);
    expect(counted().bytesSent).toBe(bytesSent + 100);
  });

  test('a bulk stream grows buffers and window, in its own direction alone', async () => {
    const sdp = { maxRecvSize: 32 * KiB, recvWindow: 50 * KiB, rcvbufScale: 4 };
    const { client, peer } = await pair({ server: { sdp } });
    const counted = countFromNow();
    const resizes = subscribe('sdp-net:resize');
    await transfer(client, peer, MiB);
    await until(() => resizes.length === 2);

    expect(client.sdpInfo()).toMatchObject({ sendSize: 32 * KiB, recvSize: 2048, resizes: 1 });
    expect(peer.sdpInfo()).toMatchObject({ sendSize: 2048, recvSize: 32 * KiB, recvWindow: 200 * KiB });
    expect(counted()).toMatchObject({ resizesGranted: 1, largeSockets: 1 });
    expect(counted().creditStalls).toBeGreaterThan(0);
    expect(resizes.map(({ socket, ...sizes }) => [[peer, client].indexOf(socket), sizes]).sort()).toEqual([
      [0, { sendSize: 2048, recvSize: 32 * KiB }],
      [1, { sendSize: 32 * KiB, recvSize: 2048 }],
    ]);
  });

  test('a grown stream goes through shared memory, and under one message in eight is a credit update', async () => {
    const { client, peer } = await pair();
    await transfer(client, peer, MiB);
    const counted = countFromNow();
    for (let i = 0; i < 100; i++) await transfer(client, peer, 256 * KiB);
    const {
      sent: { data, creditUpdate },
      bytesSent,
      overflowBytes,
    } = counted();
    expect(overflowBytes).toBeLessThan(bytesSent / 8);
    expect(creditUpdate / (data + creditUpdate)).toBeLessThan(1 / 8);
  });
});

test('idleness gives back the grown buffers, their slot and their pages, and they can grow again', async () => {
  const { client, peer } = await pair();
  const counted = countFromNow();
  await Promise.all([transfer(client, peer, 8 * MiB), transfer(peer, client, 8 * MiB)]);
  expect(counted().resizesGranted).toBeGreaterThanOrEqual(2);
  expect(sharedBytes()).toBeGreaterThan(MiB);

  await until(() => net.stats().bufferBytes === 2 * (LINK + SMALL_RING));
  expect([net.stats().largeSockets, sharedBytes() <= 2 * LINK]).toEqual([0, true]);
  expect(counted().shrinks).toBe(counted().resizesGranted);
  for (const socket of [client, peer]) {
    expect(socket.sdpInfo()).toMatchObject({ sendSize: 2048, recvSize: 2048, bufferBytes: SMALL_RING });
  }
  await transfer(client, peer, MiB);
  await until(() => peer.sdpInfo().recvSize > 32 * KiB);
});

test('every byte and slot comes back, however connections with unread bytes are closed', async () => {
  const finishes = [
    (socket) => socket.resume().end(),
    (socket) => socket.destroy(),
    (socket) => socket.resetAndDestroy(),
  ];
  for (const finish of finishes) {
    const { client, peer } = await pair();
    await Promise.all([transfer(client, peer, MiB), transfer(peer, client, MiB)]);
    for (const socket of [client, peer])
      socket
        .on('error', () => {})
        .pause()
        .write(Buffer.alloc(8 * MiB));
    await until(() => peer.sdpInfo().unreadBytes > 0 && client.sdpInfo().unreadBytes > 0);
    finish(client);
    peer.resume();
    await allClosed();
    expect(net.stats().largeSockets).toBe(0);
  }
  await until(() => net.stats().bufferBytes === 0);
  expect(held().mappings).toBe(0);
});

describe('a reader that stops', () => {
  test.each([0, 2 * MiB])('stops its writer within bounds, having read %i bytes', async (first) => {
    const { client, peer } = await pair();
    if (first) await transfer(client, peer, first);
    peer.pause();
    const counted = countFromNow();
    const written = writePattern(client, 64 * MiB).then(() => client.end());
    await until(async () => {
      const before = client.bytesWritten;
      await sleep(100);
      return client.bytesWritten === before && before > first + 2 * MiB;
    });

    // The rest of what was written lies in the kernel's buffers.
    const { recvWindow, recvSize } = peer.sdpInfo();
    expect(counted().bytesSent - (peer.bytesRead - first)).toBeLessThanOrEqual(recvWindow + 7 * recvSize);
    expect(client.bytesWritten).toBeLessThan(64 * MiB);
    expect((await Promise.all([readPattern(peer), written]))[0]).toBe(64 * MiB);
  });

  test('starves no other connection, even of a small budget', async () => {
    const seen = await drive({ env: { SDP_MEMORY_LIMIT: 4 * MiB, SDP_FALLBACK_DELAY: 20_000 } }).run(
      async ({ serve, connect, pattern, patternChecker, writePattern, until }) => {
        const peers = [];
        const port = await serve((socket) => peers.push(socket));
        (await connect({ host: '127.0.0.1', port })).write(pattern(16 << 20));
        const client = await connect({ host: '127.0.0.1', port });
        await until(() => peers.length === 2 && peers[0].sdpInfo().unreadBytes > 0);
        const check = patternChecker();
        peers[1].on('data', check);
        await writePattern(client, 8 << 20);
        await until(() => check.bytes === 8 << 20);
        return [client.transport, peers[1].sdpInfo().resizes > 0];
      },
    );
    expect(seen).toEqual(['shm', true]);
  });

  test('at both ends costs no CPU and no growth', () =>
    bothReadersStall({ transport: 'shm', a: local, b: local }, 64 * MiB));
});
