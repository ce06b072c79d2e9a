// A link lingers after its last connection, and counts. So a test of exact amounts has processes of its own.
import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import {
  connect,
  countFromNow,
  drive,
  echoed,
  echoProcess,
  host,
  KiB,
  LINK,
  MiB,
  outcomeOf,
  outcomesAt,
  pair,
  patient,
  pattern,
  readPattern,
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

  first.client.end();
  await until(() => net.stats().largeSockets === 0);
  await until(async () => {
    await transfer(second.client, second.peer, MiB);
    return second.peer.sdpInfo().recvSize > 2048;
  });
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

describe('memoryLimit', () => {
  test('from three quarters, refuses growth and narrows windows, and still admits connections', async () => {
    const { port } = await echoProcess();
    const seen = await drive().run(
      async ({ net, connect, until }, options) => {
        const exchange = async (socket) => {
          const goal = socket.bytesRead + (4 << 20);
          socket.resume().write(Buffer.alloc(4 << 20));
          await until(() => socket.bytesRead === goal);
          return socket.sdpInfo();
        };
        const grown = await connect(options);
        const wide = (await exchange(grown)).recvWindow;
        net.configure({ memoryLimit: Math.floor(net.stats().bufferBytes / 0.8) });
        const narrow = grown.sdpInfo().recvWindow;
        const { recvSize } = await exchange(await connect(options));
        await exchange(grown);
        return { wide, narrow, recvSize, refused: net.stats().resizesRefused > 0 };
      },
      { host, port, sdp: patient },
    );
    expect(seen).toEqual({ wide: 4 * MiB, narrow: 64 * KiB, recvSize: 2048, refused: true });
  });

  describe.each([
    ['client', 'ENOBUFS', 'bytes are in use'],
    ['server', 'ECONNREFUSED', 'at the peer'],
  ])('at the %s', (end, code, detail) => {
    async function limited(limit) {
      const env = (side) => (side === end ? { SDP_MEMORY_LIMIT: limit } : {});
      const client = drive({ env: env('client') });
      const { server, port } = await echoProcess({ env: env('server') });
      return { client, server, port, dial: () => client.run(outcomeOf, { host, port, sdp: patient }) };
    }

    test('sends new connections to TCP once it is reached, until one closes', async () => {
      const { client, server, port, dial } = await limited(LINK + 2 * SMALL_RING);
      const outcomes = ['shm', 'shm', 'SDP_MEMORY_LIMIT'];
      expect([await dial(), await dial(), await dial()]).toEqual(outcomes);
      expect(await outcomesAt(server, 3)).toEqual(outcomes);
      const error = await client.run(
        ({ connect }, options) => connect(options).catch((error) => ({ ...error })),
        { host, port, sdp: shmOnly },
      );
      const fallbackReason = { code: 'SDP_MEMORY_LIMIT', message: expect.stringContaining(detail) };
      expect(error).toMatchObject({ code, fallbackReason });

      await client.run(({ kept }) => void kept.sockets[0].end());
      for (const each of [client, server]) await until(async () => (await statsOf(each)).connections === 1);
      expect(await dial()).toBe('shm');
    });

    test('with no room for a link leaves both ends on TCP, holding nothing', async () => {
      const { client, server, dial } = await limited(LINK - 1);
      expect([await dial(), ...(await outcomesAt(server, 1))]).toEqual(Array(2).fill('SDP_MEMORY_LIMIT'));
      for (const each of [client, server]) await until(async () => (await statsOf(each)).bufferBytes === 0);
    });
  });

  test('holds while many readers stall, another connection still moves, and every byte arrives', async () => {
    const memoryLimit = 8 * MiB;
    const { server, port } = await echoProcess({ env: { SDP_MEMORY_LIMIT: memoryLimit } });
    await server.run(({ net, kept }) => {
      kept.most = 0;
      setInterval(() => {
        kept.most = Math.max(kept.most, net.stats().bufferBytes);
      }, 1);
    });
    const sockets = await Promise.all(times(32, () => connect(port, { sdp: patient })));
    await Promise.all(sockets.map((socket) => transfer(socket, socket, MiB)));
    const message = pattern(4 * MiB);
    for (const socket of sockets) socket.pause().write(message);
    await until(() => sockets.every((socket) => socket.sdpInfo().unreadBytes > 0));
    expect(await echoed(await connect(port, { sdp: patient }), 'x')).toBe('x');

    const lengths = await Promise.all(sockets.map((socket) => readPattern(socket.end())));
    expect(new Set(lengths)).toEqual(new Set([message.length]));
    const most = await server.run(({ kept }) => kept.most);
    expect(most).toBeGreaterThan(memoryLimit / 4);
    expect(most).toBeLessThanOrEqual(memoryLimit);
  });

  test('is one budget for all threads, which only the main thread sets', async () => {
    const { port } = await echoProcess();
    const seen = await drive({ env: { SDP_MEMORY_LIMIT: LINK + SMALL_RING } }).run(
      async ({ connect, require, once }, options) => {
        const { transport } = await connect(options);
        const source = `
          const { parentPort, workerData } = require('node:worker_threads');
          const net = require(process.cwd());
          let refusal;
          try { net.configure({ memoryLimit: 1e9 }); } catch (error) { refusal = error.message; }
          net.connect(workerData, function () { parentPort.postMessage([refusal, this.fallbackReason.code]); });`;
        const worker = new (require('node:worker_threads').Worker)(source, {
          eval: true,
          workerData: options,
        });
        return [transport, ...(await once(worker, 'message'))[0]];
      },
      { host, port, sdp: patient },
    );
    expect(seen).toEqual(['shm', expect.stringContaining('main thread'), 'SDP_MEMORY_LIMIT']);
  });
});
