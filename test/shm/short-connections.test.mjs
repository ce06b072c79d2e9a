// A join costs more than it saves on a connection that carries one request.
import { once } from 'node:events';
import nodeNet from 'node:net';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { drive, listen, owned, until } from '../support/index.mjs';
import { echo, echoed } from './common.mjs';

const SHORT_IN_A_ROW = 64;

async function echoServer(host) {
  const server = drive({ env: { SDP_FALLBACK_DELAY: '20000' } });
  const port = await server.run(async ({ net, require }, host) => {
    const listening = net.createServer((socket) => socket.on('error', () => {}).pipe(socket));
    await require('node:events').once(listening.listen(0, host), 'listening');
    return listening.address().port;
  }, host);
  return async (options) => {
    const socket = owned(net.connect({ host, port, ...options }));
    expect(await echoed(socket, 'x')).toBe('x');
    return socket;
  };
}

const end = (socket) => once(socket.end().resume(), 'close');

async function makeShortOnes(connect) {
  for (let count = 0; count < SHORT_IN_A_ROW; count++) {
    const socket = await connect();
    await until(() => socket.transport === 'shm');
    await end(socket);
  }
}

test.for(['127.0.0.1', '::1'])(
  'after many to %s, one begins on TCP and joins once it is busy',
  async (host) => {
    const connect = await echoServer(host);
    await makeShortOnes(connect);
    const busy = await connect();
    expect([busy.transport, busy.fallbackReason.code]).toEqual(['tcp', 'SDP_NOT_BUSY']);
    await until(async () => (await echoed(busy, 'y')) === 'y' && busy.transport === 'shm');
    await end(busy);

    const next = await connect();
    await until(() => next.transport === 'shm');
  },
);

test.for([{ transports: ['shm'] }, { fallbackDelay: 20_000 }])(
  'a client with %j still joins at once',
  async (sdp) => {
    const connect = await echoServer('127.0.0.1');
    await makeShortOnes(connect);
    expect((await connect({ sdp })).transport).toBe('shm');
  },
);

test('a server that gains sdp-net is found, although many connections before have shown that it lacked it', async () => {
  const { server: plain, port } = await listen(nodeNet.createServer(echo));
  const where = { host: '127.0.0.1', port };
  const connect = async () => {
    const socket = owned(net.connect(where));
    await once(socket, 'connect');
    return socket;
  };
  for (let i = 0; i < 200; i++) {
    const socket = await connect();
    expect(socket.fallbackReason.code).toBe('SDP_NO_LISTENER');
    socket.destroy();
  }
  plain.close();
  await listen(net.createServer(echo), where);
  const busy = await connect();
  await until(async () => (await echoed(busy, 'y')) === 'y' && busy.transport === 'shm');
});
