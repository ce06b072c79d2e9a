// What needs a descriptor stays on TCP and keeps working, or is refused clearly.
import { fork, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import tcp from 'node:net';
import net from 'sdp-net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, listen, local, pair, readAll, serve } from '../support/index.mjs';
import { nodeMajor } from './transports.mjs';

const program = (name) => `${import.meta.dirname}/programs/${name}.cjs`;
const anyTransport = { sdp: { transports: ['shm', 'tcp'], fallbackDelay: 20_000 } };
const report = (socket) => socket.end(JSON.stringify([socket.transport, socket.fallbackReason?.code]));
const ask = async (port, transport) =>
  JSON.parse(await readAll(await connect(port, anyTransport, transport)));
const SHARED = ['tcp', 'SDP_SHARED_PORT'];
const REFUSAL = expect.objectContaining({
  code: 'ERR_INVALID_HANDLE_TYPE',
  message: expect.stringContaining('An SDP connection cannot be passed to another process'),
});

function forkReceiver() {
  const child = fork(program('receiver'), { execArgv: [] });
  onTestFinished(() => void child.kill());
  return child;
}

describe('a child process', () => {
  test('cannot be given an SDP socket, which goes on working', async () => {
    const { client, peer, server } = await pair();
    const child = forkReceiver();
    for (const socket of [client, peer]) {
      expect(() => child.send('take it', socket)).toThrow(REFUSAL);
      expect(() => child.send('take it', socket, { keepOpen: true }, () => {})).toThrow(REFUSAL);
      expect(() => spawn('cat', { stdio: [socket, socket, 'ignore'] })).toThrow(REFUSAL);
      expect(() => spawnSync('cat', { stdio: [socket] })).toThrow(
        expect.objectContaining({ code: 'ERR_INVALID_ARG_VALUE' }),
      );
    }
    expect(await new Promise((resolve) => server.getConnections((_, count) => resolve(count)))).toBe(1);
    client.end('unharmed');
    expect(String(await readAll(peer))).toBe('unharmed');

    child.send(server.address().port);
    const [fromChild] = await once(server, 'connection');
    expect(String(await readAll(fromChild))).toBe('ERR_INVALID_HANDLE_TYPE');
  });

  test('refuses it too as a cluster worker, forked before sdp-net was loaded', async () => {
    const code = await local.call(async (tools) => {
      const { once } = tools.require('node:events');
      const cluster = tools.require('node:cluster');
      cluster.setupPrimary({ exec: 'test/net/programs/receiver.cjs', args: [] });
      const worker = cluster.fork();
      const server = tools.net.createServer({ sdp: { transports: ['shm'] } }).listen(0, '127.0.0.1');
      await once(server, 'listening');
      const client = tools.net.connect({
        ...server.address(),
        sdp: { transports: ['shm'] },
        host: '127.0.0.1',
      });
      const [socket] = await once(server, 'connection');
      try {
        worker.send('take it', socket);
      } catch (error) {
        return error.code;
      } finally {
        client.destroy();
        server.close();
        worker.process.kill();
      }
    });
    expect(code).toBe('ERR_INVALID_HANDLE_TYPE');
  });

  test('takes a TCP socket, as a message or as stdio, and takes a server', async () => {
    const child = forkReceiver();
    const sent = await pair({ transport: 'tcp' });
    const { localPort } = sent.client;
    await new Promise((resolve) => child.send('take it', sent.peer, resolve));
    expect(net.connections().filter(({ role }) => role === 'server')).toEqual([]);
    expect(net.connections()).toMatchObject([{ localPort }]);
    expect(String(await readAll(sent.client))).toBe('child');

    const { client, peer } = await pair({ transport: 'tcp' });
    await once(spawn('echo', ['stdio'], { stdio: ['ignore', peer, 'ignore'] }), 'exit');
    peer.destroy();
    expect(String(await readAll(client))).toBe('stdio\n');

    const { server, port } = await serve();
    child.send('take it', server);
    await once(child, 'message');
    server.close();
    expect(String(await readAll(await connect(port, anyTransport, 'tcp')))).toBe('child');
  });
});

describe.each([
  ['the plain import', 'sdp-net', []],
  ['the preload', 'node:net', ['--import', 'sdp-net/register']],
])('a cluster with %s', (_, name, nodeArgs) => {
  test.each(['rr', 'none'])('shares a port over TCP, by policy %s', async (policy) => {
    const env = { NODE_CLUSTER_SCHED_POLICY: policy };
    const primary = local.node(program('cluster'), { args: [name], nodeArgs, env });
    const [first, second] = [await primary.next(), await primary.next()];
    expect(second).toEqual({ port: first.port, transports: ['tcp'] });
    for (let i = 0; i < 4; i++) expect(await ask(first.port, 'tcp')).toEqual(SHARED);
  });
});

test('a cluster worker with a port of its own is on SDP', async () => {
  const primary = local.node(program('cluster'), { args: ['sdp-net', 'exclusive'] });
  expect(await ask((await primary.next()).port, 'shm')).toEqual(['shm', null]);
});

test('reusePort shares a port over TCP, wherever this Node has it', async () => {
  const { port } = await serve(report, {}, { reusePort: true });
  const second = serve(report, {}, { reusePort: true, port });
  if (nodeMajor < 22) return expect(second).rejects.toMatchObject({ code: 'EADDRINUSE' });
  expect((await second).server.transports).toEqual(['tcp']);
  expect(await ask(port, 'tcp')).toEqual(SHARED);
});

test("listen() on another server's handle is on TCP", async () => {
  const { server: original, port } = await listen(tcp.createServer());
  const server = net.createServer(report);
  await once(server.listen(original._handle), 'listening');
  expect([server.transports, await ask(port, 'tcp')]).toEqual([['tcp'], SHARED]);
});

test.each([
  ['a TCP descriptor is on TCP', { port: 0 }, 'shm,tcp', { transports: ['tcp'], answer: SHARED }],
  ['a TCP descriptor fails where TCP is not allowed', { port: 0 }, 'shm', ['ENOTSUP', 'SDP_SHARED_PORT']],
  ['a Unix descriptor is left to node:net', {}, 'shm', { transports: ['ipc'], answer: ['ipc', null] }],
])('listen() on %s', async (_, { port }, transports, expected) => {
  const original = tcp.createServer();
  await once(
    port === 0 ? original.listen(0, '127.0.0.1') : original.listen(`\0sdp-net-${process.pid}`),
    'listening',
  );
  const address = original.address();
  const source = `
    const server = require('sdp-net').createServer(${report}).listen({ fd: 3 });
    server.on('listening', () => console.log(JSON.stringify({ transports: server.transports })));
    server.on('error', (error) => console.log(JSON.stringify([error.code, error.fallbackReason.code])));`;
  const child = spawn(process.execPath, ['-e', source], {
    stdio: ['ignore', 'pipe', 'inherit', original._handle.fd],
    env: { ...process.env, SDP_TRANSPORTS: transports },
  });
  onTestFinished(() => void child.kill());
  original.close();
  const result = JSON.parse(await once(child.stdout, 'data'));
  if (result.transports) {
    const where = port === 0 ? { host: '127.0.0.1', port: address.port } : { path: address };
    result.answer = JSON.parse(await readAll(net.connect(where)));
  }
  expect(result).toEqual(expected);
});
