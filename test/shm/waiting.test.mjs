// How long each end waits for the other to join, and what happens if that comes late.
import { once } from 'node:events';
import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import {
  closed,
  connect,
  drive,
  echoed,
  echoProcess,
  host,
  MiB,
  outcomesAt,
  owned,
  patient,
  pattern,
  readPattern,
  statsOf,
  times,
  until,
} from './common.mjs';

const changesOf = (socket) => {
  const changes = [];
  socket.on('transportchange', (change) => changes.push(change));
  return changes;
};

test("'connect' does not wait where no listener has announced itself", async () => {
  const { server, port } = await echoProcess({ sdp: { transports: ['tcp'] } });
  await server.freeze();
  const socket = await connect(port, { sdp: { ...patient, fallbackDelay: 86_400_000 } }, 'tcp');
  expect(socket.fallbackReason.code).toBe('SDP_NO_LISTENER');
});

describe('with a stopped server', () => {
  test.each([
    [20, undefined],
    [0, { fallbackDelay: 0 }],
    [150, { fallbackDelay: 150 }],
  ])("'connect' comes on TCP after %i ms, and a late answer joins in mid-stream", async (delay, sdp) => {
    const { server, port } = await echoProcess();
    await server.freeze();
    const before = net.stats().established;
    const start = performance.now();
    const socket = owned(net.connect({ host, port, sdp }));
    const changes = changesOf(socket);
    await once(socket, 'connect');
    // Node's timers count whole milliseconds.
    expect(performance.now() - start).toBeGreaterThan(delay - 2);
    expect([socket.transport, socket.fallbackReason.code]).toEqual(['tcp', 'SDP_TIMEOUT']);

    const length = readPattern(socket);
    socket.write(pattern(MiB));
    server.thaw();
    await until(() => socket.transport === 'shm' && socket.bytesRead === MiB);
    expect([changes, socket.fallbackReason]).toEqual([[{ from: 'tcp', to: 'shm' }], undefined]);
    expect(net.stats().established).toEqual({ ...before, shm: before.shm + 1 });
    socket.end(pattern(1000, MiB));
    expect(await length).toBe(MiB + 1000);
    expect((await statsOf(server)).bytesReceived).toBe(1000);
  });

  test('a client soon stops waiting for it, and all its connections still join', async () => {
    const { server, port } = await echoProcess();
    await server.freeze();
    const client = drive();
    const turns = await client.run(
      async ({ net, kept, sleep }, options) => {
        kept.sockets = [];
        let turns;
        for (let i = 0; i < 8; i++) {
          await sleep(30);
          const socket = net.connect(options);
          kept.sockets.push(socket);
          // Turns of the loop, which a loaded machine does not make more.
          for (turns = 0; socket.connecting; turns++) await new Promise(setImmediate);
        }
        return turns;
      },
      { host, port },
    );
    expect(turns).toBeLessThan(4);
    server.thaw();
    await client.run(({ kept, until }) =>
      until(() => kept.sockets.every((each) => each.transport === 'shm')),
    );
  });

  test('what a client wrote before it gave up and closed still arrives', async () => {
    const server = drive();
    const port = await server.run(({ serve, kept, readPattern }) =>
      serve((socket) => {
        kept.length = readPattern(socket);
      }),
    );
    await server.freeze();
    const socket = net.connect({ host, port });
    socket.write(pattern(5000), () => socket.destroy());
    expect(await closed(socket)).toBeUndefined();
    server.thaw();
    expect(await server.run(({ kept, until }) => until(() => kept.length))).toBe(5000);
  });
});

test("with a stopped client, 'connection' comes on TCP, and the stream joins later", async () => {
  const client = drive();
  const { server, port } = await echoProcess({ sdp: { fallbackDelay: net.configure().fallbackDelay } });
  await server.freeze();
  await client.run(
    async ({ connect, kept }, options) => {
      kept.socket = await connect(options);
      kept.socket.write('early');
    },
    { host, port },
  );
  await client.freeze();
  server.thaw();
  expect(await outcomesAt(server, 1)).toEqual(['SDP_TIMEOUT']);
  client.thaw();
  const answer = await client.run(async ({ kept: { socket }, until }) => {
    await until(() => socket.transport === 'shm');
    return (await socket.end(' late').toArray()).join('');
  });
  expect(answer).toBe('early late');
});

test('300 simultaneous connects all join, through a short backlog too', async () => {
  const { server, port } = await echoProcess({ where: { backlog: 200 } });
  const sockets = await Promise.all(times(300, () => connect(port, { sdp: patient })));
  expect(await Promise.all(sockets.map((socket) => echoed(socket, 'x')))).toEqual(times(300, () => 'x'));
  expect((await statsOf(server)).established).toEqual({ rdma: 0, shm: 300, tcp: 0 });
});

test('hundreds of offers that a stopped server has claimed all join when it goes on', async () => {
  const client = drive();
  const { server, port } = await echoProcess({ sdp: { fallbackDelay: 0 } });
  const options = { host, port, sdp: { fallbackDelay: 0 } };
  // The first makes the link, on which the others then wait to be opened.
  await client.run(async ({ connect, until }, options) => {
    const socket = await connect(options);
    await until(() => socket.transport === 'shm');
  }, options);
  await server.freeze();
  await client.run(async ({ connect, kept }, options) => {
    kept.sockets = await Promise.all(Array.from({ length: 400 }, () => connect(options)));
  }, options);
  await client.freeze();
  server.thaw();
  await outcomesAt(server, 401);
  await server.freeze();
  client.thaw();
  // An offer holds a descriptor until its answer has been sent.
  await client.run(({ require, until }) => {
    const { readdirSync } = require('node:fs');
    return until(() => readdirSync('/proc/self/fd').length < 500);
  });
  server.thaw();
  const outcomes = await client.run(async ({ kept: { sockets }, until }) => {
    const outcomeOf = (socket) => socket.fallbackReason?.code ?? socket.transport;
    await until(() => sockets.every((socket) => outcomeOf(socket) !== 'SDP_TIMEOUT'));
    return [...new Set(sockets.map(outcomeOf))];
  });
  expect(outcomes).toEqual(['shm']);
});
