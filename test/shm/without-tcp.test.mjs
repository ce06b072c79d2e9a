// An end that leaves tcp out still makes the kernel's connection, but its program never gets one that did not join.
import { once } from 'node:events';
import plain from 'node:net';
import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import {
  closed,
  connect,
  drive,
  echo,
  echoed,
  echoProcess,
  host,
  listen,
  outcomesAt,
  patient,
  serve,
  shmOnly,
  sleep,
  statsOf,
  until,
} from './common.mjs';

const milliseconds = (exponent) => 0.004096 * 2 ** exponent;

describe('a client', () => {
  test('is refused by a plain server, which sees no connection', async () => {
    const { port, sockets } = await listen(plain.createServer(echo));
    expect((await closed(net.connect({ host, port, sdp: shmOnly }).end('x'))).code).toBe('ECONNREFUSED');
    await echoed(await connect(port, {}, 'tcp'), 'x');
    expect(sockets.size).toBe(1);
  });

  test.each([
    [14, 0],
    [13, 3],
    [0, 20],
  ])(
    'with cmResponseTimeout %i and maxCmRetries %i gets ETIMEDOUT, having sent nothing',
    async (cmResponseTimeout, maxCmRetries) => {
      const server = drive();
      const port = await server.run(({ serve, kept, closed }) =>
        serve((socket) => {
          kept.bytes = closed(socket.resume()).then(() => [socket.bytesRead]);
        }),
      );
      await server.freeze();
      // One comes from the process, and one from the socket.
      net.configure({ cmResponseTimeout, maxCmRetries: 100 });
      const start = performance.now();
      const error = await closed(net.connect({ host, port, sdp: { ...shmOnly, maxCmRetries } }).end('x'));

      expect(performance.now() - start).toBeGreaterThan(
        (maxCmRetries + 1) * milliseconds(cmResponseTimeout) - 2,
      );
      expect(error).toMatchObject({ code: 'ETIMEDOUT', syscall: 'connect', address: host, port });
      expect(error.fallbackReason.code).toBe('SDP_TIMEOUT');
      server.thaw();
      expect(await server.run(({ kept, until }) => until(() => kept.bytes))).toEqual([0]);
    },
  );

  test('waits for a stopped server beyond fallbackDelay', async () => {
    const { server, port } = await echoProcess();
    await server.freeze();
    const connected = connect(port, { sdp: shmOnly });
    await sleep(100);
    server.thaw();
    expect(await echoed(await connected, 'x')).toBe('x');
    expect(await outcomesAt(server, 1)).toEqual(['shm']);
  });
});

describe('a server', () => {
  test('resets a plain client, unseen by its program', async () => {
    const { server, port } = await serve(echo, { sdp: shmOnly });
    const seen = [];
    server.on('connection', ({ transport }) => seen.push(transport));
    expect(server.transports).toEqual(['shm']);
    expect((await closed(plain.connect(port, host).resume())).code).toBe('ECONNRESET');
    expect(await echoed(await connect(port, { sdp: patient }), 'x')).toBe('x');
    expect(seen).toEqual(['shm']);
  });

  test('takes a client that has stopped waiting, with what that wrote on TCP', async () => {
    const { server, port } = await echoProcess({ sdp: shmOnly });
    await server.freeze();
    const socket = await connect(port, { sdp: { transports: patient.transports } }, 'tcp');
    const answer = echoed(socket, 'early');
    server.thaw();
    expect(await answer).toBe('early');
    expect(await outcomesAt(server, 1)).toEqual(['shm']);
  });

  /** The server has accepted a connection whose client is stopped. */
  async function halfMade(cmAcceptTimeout) {
    const client = drive();
    const { server, port } = await echoProcess({ sdp: { ...shmOnly, cmAcceptTimeout } });
    await server.freeze();
    await client.run(
      async ({ connect, kept, closed }, options) => {
        kept.closed = closed((await connect(options)).resume());
      },
      { host, port },
    );
    await client.freeze();
    server.thaw();
    const count = (wanted) =>
      server.run(({ kept, until }, wanted) => {
        const now = () => new Promise((resolve) => kept.server.getConnections((_, count) => resolve(count)));
        return until(async () => (await now()) === wanted);
      }, wanted);
    await count(1);
    const finish = async () => {
      client.thaw();
      expect(await client.run(({ kept }) => kept.closed)).toBe('ECONNRESET');
      expect((await statsOf(server)).established).toEqual({ rdma: 0, shm: 0, tcp: 0 });
      await until(async () => (await statsOf(server)).connections === 0);
    };
    return { server, count, finish };
  }

  test('resets a client that does not join within cmAcceptTimeout', async () => {
    const { count, finish } = await halfMade(19);
    await count(0);
    await finish();
  });

  test('that closes resets a client that has yet to join', async () => {
    const { server, finish } = await halfMade(24);
    await server.run(({ kept, once }) => once(kept.server.close(), 'close'));
    await finish();
  });

  test('fails to listen if it cannot announce itself', async () => {
    const server = net.createServer({ sdp: { ...shmOnly, directory: '/dev/null/none' } }).listen(0);
    const [[error], [warning]] = await Promise.all([once(server, 'error'), once(process, 'warning')]);
    expect([error.fallbackReason.code, warning.code]).toEqual(Array(2).fill('SDP_BAD_DIRECTORY'));
  });
});
