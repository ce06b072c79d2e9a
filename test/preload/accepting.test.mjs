// A server's 'connection' waits for the join. A client that has offered and then stopped shows what that wait does.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import plain from 'node:net';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { blockUntil } from '../support/block.cjs';
import { closed, connect, listen, owned, readAll, until } from '../support/index.mjs';
import { preloaded } from './support.mjs';

const host = '127.0.0.1';
const SHM_ONLY = { transports: ['shm'], cmAcceptTimeout: 24 };

/** Resolves once the server holds that client's connection. It reports how the connection ended. */
async function holdStoppedClient(server) {
  async function dial({ require, receive }, port) {
    await receive();
    const socket = require('node:net').connect(port, '127.0.0.1');
    process.nextTick(() => process.kill(process.pid, 'SIGSTOP'));
    return socket.toArray().then(
      (chunks) => chunks.join(''),
      (error) => error.code,
    );
  }
  const client = preloaded(dial, { args: [server.address().port] });
  client.send('go');
  await new Promise(setImmediate);
  // Nothing is accepted here until the client, its background thread too, has stopped.
  blockUntil(() => readFileSync(`/proc/${client.pid}/stat`, 'utf8').includes(') T '));
  await until(() => server._connections === 1);
  return client;
}

function serverWith(sdp) {
  const sockets = [];
  const server = net.createServer({ sdp }, (socket) => sockets.push(owned(socket).end(socket.transport)));
  return { server, sockets };
}

test('a server without TCP serves others meanwhile, and resets those that make no offer', async () => {
  const { server, sockets } = serverWith(SHM_ONLY);
  const { port } = await listen(server);
  const stopped = await holdStoppedClient(server);
  expect((await closed(plain.connect(port, host))).code).toBe('ECONNRESET');
  expect(String(await readAll(await connect(port)))).toBe('shm');
  expect([sockets.length, server.transports]).toEqual([1, ['shm']]);
  stopped.kill('SIGCONT');
  expect(await stopped.result()).toBe('shm');
});

test('a server without TCP resets a client that has not joined within cmAcceptTimeout', async () => {
  const { server, sockets } = serverWith({ ...SHM_ONLY, cmAcceptTimeout: 17 });
  await listen(server);
  const stopped = await holdStoppedClient(server);
  await until(() => server._connections === 0);
  stopped.kill('SIGCONT');
  expect([await stopped.result(), sockets]).toEqual(['ECONNRESET', []]);
});

test('a server with TCP gets the connection after fallbackDelay, and it joins later', async () => {
  const server = net.createServer({ sdp: { fallbackDelay: 300 } });
  await listen(server);
  const [[socket], stopped] = await Promise.all([once(server, 'connection'), holdStoppedClient(server)]);
  expect([owned(socket).transport, socket.fallbackReason.code]).toEqual(['tcp', 'SDP_TIMEOUT']);
  socket.write('early, ');
  stopped.kill('SIGCONT');
  expect(await once(socket, 'transportchange')).toEqual([{ from: 'tcp', to: 'shm' }]);
  socket.end('late');
  expect(await stopped.result()).toBe('early, late');
});

test('close() resets it, as it does those in the backlog, and does not wait', async () => {
  const { server, sockets } = serverWith({ fallbackDelay: 3_600_000 });
  await listen(server);
  const stopped = await holdStoppedClient(server);
  await once(server.close(), 'close');
  stopped.kill('SIGCONT');
  expect([await stopped.result(), sockets]).toEqual(['ECONNRESET', []]);
});

test("on a shared port it is still delivered after close(), and before 'close'", async () => {
  const { server, sockets } = serverWith({ fallbackDelay: 3_600_000 });
  await once(server.listen(plain._createServerHandle(host, 0, 4)), 'listening');
  const stopped = await holdStoppedClient(server);
  const closing = once(server.close(), 'close').then(() => sockets.length);
  await once(server, 'connection');
  stopped.kill('SIGCONT');
  expect([await stopped.result(), await closing]).toEqual(['tcp', 1]);
});

test('it has its place under maxConnections', async () => {
  const { server } = serverWith({ fallbackDelay: 3_600_000 });
  server.maxConnections = 1;
  const { port } = await listen(server);
  const stopped = await holdStoppedClient(server);
  await Promise.all([once(server, 'drop'), connect(port)]);
  stopped.kill('SIGCONT');
  expect(await stopped.result()).toBe('shm');
});
