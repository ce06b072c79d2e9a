import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import net from 'sdp-net';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  closed,
  connect,
  countFromNow,
  echoed,
  echoProcess,
  host,
  KiB,
  MiB,
  pair,
  patient,
  project,
  SMALL_RING,
  shmOnly,
  statsOf,
  times,
  transfer,
  until,
} from './common.mjs';

test('maxLargeSockets refuses growth, and grants it once a slot is free', async () => {
  net.configure({ maxLargeSockets: 1 });
  const [first, second] = [await pair(), await pair()];
  const counted = countFromNow();
  await transfer(first.client, first.peer, MiB);
  await transfer(second.client, second.peer, MiB);

  expect(net.stats().largeSockets).toBeLessThanOrEqual(1);
  expect(counted().resizesRefused).toBeGreaterThan(0);
  expect(counted().sent.chRcvBuf).toBeLessThanOrEqual(counted().sent.data / 16);

  first.client.end();
  await until(() => net.stats().largeSockets === 0);
  await transfer(second.client, second.peer, 2 * MiB);
  expect(second.peer.sdpInfo().recvSize).toBeGreaterThan(2048);
});

describe('memoryLimit', () => {
  test('from three quarters, refuses growth and narrows windows, and still admits connections', async () => {
    const grown = await pair();
    await transfer(grown.client, grown.peer, 4 * MiB);
    expect(grown.peer.sdpInfo().recvWindow).toBe(4 * MiB);

    net.configure({ memoryLimit: Math.floor(net.stats().bufferBytes / 0.8) });
    expect(grown.peer.sdpInfo().recvWindow).toBe(64 * KiB);
    const counted = countFromNow();
    const late = await pair();
    await transfer(late.client, late.peer, 128 * KiB);
    expect(late.peer.sdpInfo().recvSize).toBe(2048);
    expect(counted().resizesRefused).toBeGreaterThan(0);
    await transfer(grown.client, grown.peer, 4 * MiB);
  });

  test.each([
    ['client', 'ENOBUFS', `${2 * SMALL_RING} of ${2 * SMALL_RING} bytes`],
    ['server', 'ECONNREFUSED', 'at the server'],
  ])("when the %s's is reached, new connections go to TCP until one closes", async (end, code, detail) => {
    const memoryLimit = 2 * SMALL_RING;
    if (end === 'client') net.configure({ memoryLimit });
    const { server, port } = await echoProcess({
      env: end === 'server' ? { SDP_MEMORY_LIMIT: memoryLimit } : {},
    });
    const [first, second] = [await connect(port), await connect(port)];

    const fallbackReason = { code: 'SDP_MEMORY_LIMIT', message: expect.stringContaining(detail) };
    const third = await connect(port, { sdp: patient }, 'tcp');
    expect(third.fallbackReason).toEqual(fallbackReason);
    expect(await closed(net.connect({ host, port, sdp: shmOnly }))).toMatchObject({ code, fallbackReason });
    expect(await echoed(second, 'still')).toBe('still');

    first.end();
    await until(async () => net.stats().connections === 1 && (await statsOf(server)).connections === 1);
    expect(await echoed(await connect(port), 'again')).toBe('again');
  });

  test('holds while many readers stall', async () => {
    const memoryLimit = 8 * MiB;
    net.configure({ memoryLimit });
    const pairs = await Promise.all(times(32, () => pair()));
    await Promise.all(pairs.map(({ client, peer }) => transfer(client, peer, MiB)));
    const chunk = Buffer.alloc(4 * MiB);
    for (const { client, peer } of pairs) {
      peer.pause();
      client.write(chunk);
    }
    await until(() => pairs.every(({ peer }) => peer.sdpInfo().unreadBytes > 0));
    expect(net.stats().bufferBytes).toBeLessThanOrEqual(memoryLimit);
    for (const { peer } of pairs) peer.resume();
    await until(() => pairs.every(({ peer }) => peer.bytesRead === 5 * MiB));
  });

  test('is one budget for all threads, which only the main thread sets', async () => {
    const { port } = await echoProcess();
    net.configure({ memoryLimit: SMALL_RING });
    await connect(port);
    const worker = new Worker(
      `const { parentPort, workerData: [project, options] } = require('node:worker_threads');
      const net = require(project);
      let refusal;
      try { net.configure({ memoryLimit: 1e9 }); } catch (error) { refusal = error.message; }
      net.connect(options).on('error', (error) => parentPort.postMessage([refusal, error.fallbackReason.code]));`,
      { eval: true, workerData: [project, { host, port, sdp: shmOnly }] },
    );
    onTestFinished(() => worker.terminate());
    const [seen] = await once(worker, 'message');
    expect(seen).toEqual([expect.stringContaining('main thread'), 'SDP_MEMORY_LIMIT']);
  });
});
