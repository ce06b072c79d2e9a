import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import {
  closed,
  connect,
  countFromNow,
  drive,
  echoed,
  echoProcess,
  host,
  MiB,
  patient,
  SMALL_RING,
  serve,
  sharedBytes,
  shmOnly,
  sleep,
  statsOf,
  times,
  until,
} from './common.mjs';

const milliseconds = (exponent) => 0.004096 * 2 ** exponent;

describe('the backlog', () => {
  test.each([
    [1, 1],
    [5, 5],
    [8, 8],
    [9, 8],
    [0, 8],
    [-1, 8],
    [undefined, 8],
  ])('of %s admits %i at a time where maxBacklog is 8, and the rest in turn', async (backlog, admitted) => {
    net.configure({ maxBacklog: 8 });
    const { port } = await serve(undefined, {}, { backlog });
    const counted = countFromNow();
    // On one loop, the server answers all the requests before the first client can commit.
    await Promise.all(times(admitted, () => connect(port)));
    expect(counted().backlogRefusals).toBe(0);
    await Promise.all(times(admitted + 1, () => connect(port)));
    // It is refused again for as long as the server's program has yet to take the others.
    const { backlogRefusals, connectRetries } = counted();
    expect([backlogRefusals > 0, connectRetries]).toEqual([true, backlogRefusals]);
  });

  test.each([undefined, 16])('of %s lets in 1,000 simultaneous connects', async (backlog) => {
    const { server, port } = await echoProcess({ sdp: shmOnly, where: { backlog } });
    const sockets = await Promise.all(times(1000, () => connect(port)));
    expect(await Promise.all(sockets.map((socket) => echoed(socket, 'x')))).toEqual(times(1000, () => 'x'));
    expect(new Set(sockets.map((socket) => socket.localPort)).size).toBe(1000);
    expect((await statsOf(server)).established).toEqual({ rdma: 0, shm: 1000, tcp: 0 });
  });

  test('bounds a flood at a stopped server, which sees none of it on waking', async () => {
    const { server, port } = await echoProcess({ sdp: shmOnly });
    await server.freeze();
    const sdp = { ...shmOnly, cmResponseTimeout: 15, maxCmRetries: 0 };
    const reasons = new Set();
    for (let wave = 0; wave < 2; wave++) {
      const errors = Promise.all(times(1200, () => closed(net.connect({ host, port, sdp }))));
      await sleep(20);
      expect(net.stats().bufferBytes).toBeLessThanOrEqual((wave === 0 ? 1200 : 0) * SMALL_RING);
      for (const error of await errors) reasons.add(`${error.code} ${error.fallbackReason.code}`);
    }
    expect([...reasons].sort()).toEqual(['ETIMEDOUT SDP_BACKLOG_FULL', 'ETIMEDOUT SDP_TIMEOUT']);
    await until(() => sharedBytes() < 8 * MiB);

    server.thaw();
    expect(await echoed(await connect(port), 'x')).toBe('x');
    expect(await statsOf(server)).toMatchObject({ established: { shm: 1 }, connections: 1 });
  });
});

describe('with a stopped server', () => {
  test.each([
    [14, 0],
    [13, 3],
    [0, 20],
  ])('cmResponseTimeout %i and maxCmRetries %i give ETIMEDOUT', async (cmResponseTimeout, maxCmRetries) => {
    const { server, port } = await echoProcess();
    await server.freeze();
    // One comes from the process, and one from the socket.
    net.configure({ cmResponseTimeout, maxCmRetries: 100 });
    const counted = countFromNow();
    const start = performance.now();
    const error = await closed(net.connect({ host, port, sdp: { ...shmOnly, maxCmRetries } }));
    const elapsed = performance.now() - start;

    expect(error).toMatchObject({ code: 'ETIMEDOUT', syscall: 'connect', address: host, port });
    expect(error.fallbackReason.code).toBe('SDP_TIMEOUT');
    expect(counted().connectRetries).toBe(maxCmRetries);
    const expected = (maxCmRetries + 1) * Math.max(1, milliseconds(cmResponseTimeout));
    expect(elapsed).toBeGreaterThanOrEqual(expected);
    expect(elapsed).toBeLessThan(expected + 2000);
  });

  test('a retry connects once it wakes, and its program sees one connection', async () => {
    const { server, port } = await echoProcess();
    await server.freeze();
    const counted = countFromNow();
    const sdp = { cmResponseTimeout: 14, maxCmRetries: 100, cmAcceptTimeout: 19 };
    const connected = connect(port, { sdp });
    await until(() => counted().connectRetries >= 2);
    server.thaw();
    const socket = await connected;
    expect(socket.sdpInfo()).toMatchObject(sdp);
    expect(await echoed(socket, 'x')).toBe('x');
    expect(await statsOf(server)).toMatchObject({ established: { shm: 1 }, connections: 1 });
  });

  test('TCP takes over after fallbackDelay, and the next connection tries shm again', async () => {
    const { server, port } = await echoProcess();
    await server.freeze();
    const start = performance.now();
    const socket = await connect(port, { sdp: { ...patient, fallbackDelay: 60 } }, 'tcp');
    expect(performance.now() - start).toBeGreaterThanOrEqual(60);
    expect(socket.fallbackReason.code).toBe('SDP_TIMEOUT');

    server.thaw();
    expect(await echoed(socket, 'x')).toBe('x');
    expect(await echoed(await connect(port, { sdp: patient }), 'y')).toBe('y');
    expect((await statsOf(server)).established).toEqual({ rdma: 0, shm: 1, tcp: 1 });
  });
});

test('cmAcceptTimeout drops a half-made accept, and the client loses nothing by it', async () => {
  const client = drive();
  const { server, port } = await echoProcess({ sdp: { cmAcceptTimeout: 16 } });
  await server.freeze();
  await client.run(
    ({ net, kept, sleep }, options) => {
      kept.answer = net.connect(options).end('early').setEncoding('utf8').toArray();
      return sleep(30);
    },
    { host, port, sdp: shmOnly },
  );
  await client.freeze();
  server.thaw();
  await until(async () => (await statsOf(server)).acceptTimeouts === 1);
  expect(await statsOf(server)).toMatchObject({ established: { shm: 0 }, connections: 0, bufferBytes: 0 });

  client.thaw();
  expect(await client.run(({ kept }) => kept.answer)).toEqual(['early']);
  expect((await statsOf(server)).established.shm).toBe(1);
});

test('a server that closes with an accept half made never sees it, and the client is refused', async () => {
  const client = drive();
  const { server, port } = await echoProcess({ sdp: { cmAcceptTimeout: 24 } });
  await server.freeze();
  await client.run(
    ({ net, kept, closed, until }, options) => {
      kept.closed = closed(net.connect(options));
      return until(() => net.stats().bufferBytes > 0);
    },
    { host, port, sdp: patient },
  );
  await client.freeze();
  server.thaw();
  await until(async () => (await statsOf(server)).connections === 1);
  await server.run(({ kept, once }) => once(kept.server.close(), 'close'));
  client.thaw();
  expect(await client.run(({ kept }) => kept.closed)).toBe('ECONNREFUSED');
  expect(await statsOf(server)).toMatchObject({ established: { shm: 0 }, connections: 0, bufferBytes: 0 });
});
