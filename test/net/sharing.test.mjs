// Listeners that are shared by their descriptors, or by a cluster. test/shm/cluster.test.mjs has workers come and go.
import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import tcp from 'node:net';
import net from 'sdp-net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, listen, local, pair, readAll, serve, until } from '../support/index.mjs';
import { nodeMajor, PATIENT } from './transports.mjs';

const program = (name) => `${import.meta.dirname}/programs/${name}.cjs`;
const anyTransport = { sdp: { transports: ['shm', 'tcp'], fallbackDelay: 20_000 } };
const report = (socket) => socket.end(JSON.stringify([socket.transport, socket.fallbackReason?.code]));
const ask = async (port, transport) =>
  JSON.parse(await readAll(await connect(port, anyTransport, transport)));
const ON_SHM = ['shm', null];

function forkReceiver() {
  const child = fork(program('receiver'), { execArgv: [] });
  onTestFinished(() => void child.kill());
  return child;
}

describe('a child process', () => {
  test('takes a TCP socket, as a message or as stdio, and takes a server', async () => {
    const child = forkReceiver();
    const sent = await pair({ transport: 'tcp' });
    const answer = readAll(sent.client);
    child.send('take it', sent.peer);
    await until(() => net.connections().every(({ role }) => role !== 'server'));
    expect(String(await answer)).toBe('child');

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
  test.each(['rr', 'none'])('shares a port, by policy %s', async (policy) => {
    const env = { ...PATIENT, NODE_CLUSTER_SCHED_POLICY: policy };
    const primary = local.node(program('cluster'), { args: [name], nodeArgs, env });
    const [first, second] = [await primary.next(), await primary.next()];
    expect(second).toEqual({ port: first.port, transports: ['shm', 'tcp'] });
    for (let i = 0; i < 4; i++) expect(await ask(first.port, 'shm')).toEqual(ON_SHM);
  });
});

test('a cluster worker with a port of its own is on SDP', async () => {
  const primary = local.node(program('cluster'), { args: ['sdp-net', 'exclusive'], env: PATIENT });
  expect(await ask((await primary.next()).port, 'shm')).toEqual(['shm', null]);
});

/** The first answers of `count` different servers. */
async function answersOf(count, port) {
  const answers = new Set();
  for (let i = 0; i < 500 && answers.size < count; i++)
    answers.add(String(await readAll(await connect(port))));
  return [...answers].sort();
}

const saying = (text) => (socket) => socket.end(text);

test('reusePort shares a port, wherever this Node has it', async () => {
  const { server, port } = await serve(saying('first'), {}, { reusePort: true });
  const second = serve(saying('second'), {}, { reusePort: true, port });
  if (nodeMajor < 22) return expect(second).rejects.toMatchObject({ code: 'EADDRINUSE' });
  await second;
  expect(await answersOf(2, port)).toEqual(['first', 'second']);
  server.close();
  expect(await answersOf(1, port)).toEqual(['second']);
});

test("listen() on another server's handle is on SDP", async () => {
  const { server: original, port } = await listen(tcp.createServer());
  const server = net.createServer(anyTransport, report);
  await once(server.listen(original._handle), 'listening');
  expect([server.transports, await ask(port, 'shm')]).toEqual([['shm', 'tcp'], ON_SHM]);
});

test('a server that has had a port to itself shares it with a child that inherits it', async () => {
  const { server, port } = await serve(saying('parent'));
  expect(await answersOf(1, port)).toEqual(['parent']);
  const source =
    "require('sdp-net').createServer((socket) => socket.end('child')).listen({ fd: 3 }, console.log)";
  const child = spawn(process.execPath, ['-e', source], {
    stdio: ['ignore', 'pipe', 'inherit', server._handle.fd],
  });
  onTestFinished(() => void child.kill());
  await once(child.stdout, 'data');
  expect(await answersOf(2, port)).toEqual(['child', 'parent']);
});

test('a socket that systemd activates is on SDP', async () => {
  const { server, port } = await listen(tcp.createServer());
  server.close();
  const source = `require('net').createServer(${report}).listen({ fd: 3 })`;
  const service = local.spawn([
    'systemd-socket-activate',
    `--setenv=SDP_FALLBACK_DELAY=${PATIENT.SDP_FALLBACK_DELAY}`,
    '-l',
    `127.0.0.1:${port}`,
    process.execPath,
    '-r',
    'sdp-net/register',
    '-e',
    source,
  ]);
  await service.printed(/Listening on/);
  // Nothing is announced until the first client has started the service.
  expect(await ask(port, 'tcp')).toEqual(['tcp', 'SDP_CLIENT_USED_TCP']);
  expect(await ask(port, 'shm')).toEqual(ON_SHM);
});

test('a shared port where TCP is not allowed resets its TCP clients', async () => {
  const primary = local.node(program('cluster'), {
    args: ['sdp-net'],
    env: { SDP_TRANSPORTS: 'shm,rdma', NODE_CLUSTER_SCHED_POLICY: 'none' },
  });
  const { port, transports } = await primary.next();
  expect([transports, await ask(port, 'shm')]).toEqual([['shm'], ON_SHM]);
  await expect(readAll(tcp.connect(port, '127.0.0.1'))).rejects.toMatchObject({ code: 'ECONNRESET' });
});

test.each([
  ['a TCP descriptor is on SDP', { port: 0 }, 'shm,tcp', { transports: ['shm', 'tcp'], answer: ON_SHM }],
  ['a TCP descriptor needs no TCP', { port: 0 }, 'shm', { transports: ['shm'], answer: ON_SHM }],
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
    env: { ...process.env, ...PATIENT, SDP_TRANSPORTS: transports },
  });
  onTestFinished(() => void child.kill());
  original.close();
  const result = JSON.parse(await once(child.stdout, 'data'));
  if (result.transports) {
    const where = port === 0 ? { host: '127.0.0.1', port: address.port } : { path: address };
    result.answer = JSON.parse(await readAll(net.connect({ ...where, ...anyTransport })));
  }
  expect(result).toEqual(expected);
});
