// How long a connect waits for SDP, and what becomes of an answer that is later than that.
import { once } from 'node:events';
import tcp from 'node:net';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { closed, drive, listen, owned, pattern, readPattern, serve, until } from '../support/index.mjs';

const host = '127.0.0.1';
const FOR_EVER = 3_600_000;

/** An echo server that is stopped, or whose JavaScript is blocked. Its kernel accepts, and no offer is answered. */
async function silentServer(how = 'stopped') {
  const server = drive();
  const port = await server.run(({ serve }) =>
    serve((socket) => socket.on('error', () => {}).pipe(socket), {}, { host: '127.0.0.1', port: 0 }),
  );
  if (how === 'stopped') return { port, wake: await server.freeze().then(() => server.thaw) };
  server.run(({ block }) => block()).catch(() => {});
  return { port, wake: await server.blocked() };
}

test('a connect does not wait where no listener has announced itself', async () => {
  const { port } = await listen(tcp.createServer());
  const client = owned(net.connect({ host, port, sdp: { fallbackDelay: FOR_EVER } }));
  await once(client, 'connect');
  expect([client.transport, client.fallbackReason.code]).toEqual(['tcp', 'SDP_NO_LISTENER']);
});

test('a server does not wait for a client that has made no offer', async () => {
  const { server, port } = await serve(undefined, { sdp: { fallbackDelay: FOR_EVER } });
  owned(tcp.connect(port, host));
  const [peer] = await once(server, 'connection');
  expect([peer.transport, peer.fallbackReason.code]).toEqual(['tcp', 'SDP_CLIENT_USED_TCP']);
});

test.each(['stopped', 'blocked'])(
  'clients of a server that is %s start on TCP, and join later',
  async (how) => {
    const { port, wake } = await silentServer(how);
    const clients = [0, 1, 4097, 1_000_000].map((early) => ({
      early,
      socket: owned(net.connect(port, host)),
    }));
    await Promise.all(clients.map(({ socket }) => once(socket, 'connect')));
    for (const { socket, early } of clients) {
      expect([socket.transport, socket.fallbackReason.code]).toEqual(['tcp', 'SDP_TIMEOUT']);
      socket.write(pattern(early));
    }
    const changes = Promise.all(clients.map(({ socket }) => once(socket, 'transportchange')));
    wake();
    expect((await changes).flat()).toMatchObject(Array(4).fill({ from: 'tcp', to: 'shm' }));
    for (const { socket, early } of clients) {
      const echoed = readPattern(socket);
      await until(() => socket.bytesRead === early);
      const { bytesSent } = net.stats();
      socket.end(pattern(100, early));
      expect([await echoed, net.stats().bytesSent - bytesSent]).toEqual([early + 100, 100]);
      expect([socket.transport, socket.fallbackReason]).toEqual(['shm', undefined]);
    }
  },
);

test('a client that does not allow TCP waits for the join, and sends nothing before it', async () => {
  const { port, wake } = await silentServer();
  const client = owned(net.connect({ host, port, sdp: { transports: ['shm'] } })).end(pattern(100));
  await once(owned(net.connect(port, host)), 'connect');
  expect([client.connecting, client.writableLength]).toEqual([true, 100]);
  wake();
  expect([await readPattern(client), client.transport]).toEqual([100, 'shm']);
});

const lookup = (_name, _options, done) =>
  done(null, [
    { address: host, family: 4 },
    { address: '::1', family: 6 },
  ]);

/** The events up to the outcome of a connect. */
async function eventsOf(options) {
  const socket = owned(net.connect({ ...options, port: (await silentServer()).port }));
  const events = [];
  socket.on('connectionAttemptTimeout', () => events.push('next address'));
  await new Promise((resolve) => {
    for (const event of ['connect', 'timeout', 'error']) socket.on(event, () => resolve(events.push(event)));
  });
  return [...events, socket.transport];
}

test.each([
  [
    'the time for each address',
    { host: 'both.test', lookup, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: 500 },
    ['next address', 'error'],
  ],
  ["the socket's timeout", { host, timeout: 500 }, ['timeout']],
])(
  '%s runs out during the wait, which is a failure only where TCP is not allowed',
  async (_, limit, onExpiry) => {
    const outcomes = await Promise.all([
      eventsOf({ ...limit, sdp: { fallbackDelay: 1000 } }),
      eventsOf({ ...limit, sdp: { transports: ['shm'] } }),
    ]);
    expect(outcomes).toEqual([
      ['connect', 'tcp'],
      [...onExpiry, undefined],
    ]);
  },
);

test('destroy() ends the wait, and runs the callbacks of early writes', async () => {
  const { port } = await silentServer();
  const client = net.connect({ host, port, sdp: { fallbackDelay: FOR_EVER } });
  const written = new Promise((resolve) => client.write('early', resolve));
  await once(owned(net.connect(port, host)), 'connect');
  expect(client.connecting).toBe(true);
  expect(await Promise.all([closed(client.destroy()), written])).toMatchObject([
    undefined,
    { code: 'ERR_SOCKET_CLOSED_BEFORE_CONNECTION' },
  ]);
});
