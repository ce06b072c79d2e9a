// The ways in which a socket comes to be, other than one net.connect().
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import tcp from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inherits } from 'node:util';
import net from 'sdp-net';
import { expect, onTestFinished, test } from 'vitest';
import { closed, connect, listen, local, owned, pair, readAll, serve } from '../support/index.mjs';
import { onEachTransport, PATIENT_OPTIONS } from './transports.mjs';

const host = '127.0.0.1';
const sayTransport = (socket) => socket.on('error', () => {}).end(socket.transport);
const only = (transport) => ({ transports: [transport] });

function socketPath() {
  const directory = mkdtempSync(join(tmpdir(), 'sdp-net-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return join(directory, 'socket');
}

test('a closed socket connects again, on any transport', async () => {
  const { port } = await serve(sayTransport);
  const path = socketPath();
  await once(net.createServer(sayTransport).unref().listen(path), 'listening');
  const socket = owned(new net.Socket());
  for (const transport of ['shm', 'shm', 'tcp', 'shm', 'ipc', 'shm']) {
    socket.connect(transport === 'ipc' ? { path } : { host, port, sdp: only(transport) });
    expect(socket.transport).toBeUndefined();
    socket.write('hello');
    const [[answer]] = await Promise.all([once(socket, 'data'), once(socket, 'close')]);
    expect([String(answer), socket.transport, socket.bytesRead]).toEqual([transport, transport, 3]);
  }
});

test('a socket that never connected has no transport, and can try again', async () => {
  const gone = await serve();
  gone.server.close();
  const socket = owned(new net.Socket());
  for (const where of [{ host, port: gone.port }, { path: socketPath() }]) {
    expect((await closed(socket.connect(where))).syscall).toBe('connect');
    expect(socket.transport).toBeUndefined();
  }
  const { port } = await serve(sayTransport);
  expect(String(await readAll(socket.connect({ host, port, sdp: only('shm') })))).toBe('shm');
});

onEachTransport((transport) => {
  test('connect() on an accepted socket fails with EISCONN', async () => {
    const { peer, port } = await pair({ transport });
    expect(await closed(peer.connect(port, host))).toMatchObject({ code: 'EISCONN', syscall: 'connect' });
  });

  test('a second connect() while connecting fails with EALREADY', async () => {
    const { port } = await serve(sayTransport);
    const options = { host, port, sdp: only(transport) };
    expect(await closed(net.connect(options).connect(options))).toMatchObject({ code: 'EALREADY' });
  });

  test('a socket made from the handle of another takes over its stream', async () => {
    const { client, peer } = await pair({ transport, server: { pauseOnConnect: true } });
    const heir = owned(new net.Socket({ handle: peer._handle }));
    peer._handle = null;
    client.write('question');
    expect(String(await once(heir, 'data'))).toBe('question');
    expect(heir.transport).toBe(transport);
    heir.end('answer');
    expect(String(await readAll(client))).toBe('answer');
  });
});

test('a Unix path is left to node:net, whichever transports are allowed', async () => {
  const path = socketPath();
  const server = net.createServer({ sdp: only('shm') }, sayTransport).unref();
  await once(server.listen(path), 'listening');
  const client = owned(net.connect({ path, sdp: only('shm') }));
  expect(String(await readAll(client))).toBe('ipc');
  expect([server.transports, client.transport, client.fallbackReason]).toEqual([['ipc'], 'ipc', undefined]);
});

test('a socket made from a descriptor is left to node:net', async () => {
  const child = local.node(({ net }) => {
    const socket = new net.Socket({ fd: 1, readable: false });
    socket.write(`${socket.transport} ${socket.sdpInfo()}`);
  });
  expect((await child.exit()).stdout).toBe('ipc undefined');
});

test('a socket that was bound beforehand keeps its port, and joins', async () => {
  const { server, port } = await serve(undefined, { sdp: only('shm') });
  const handle = net.BoundSocket ? new net.BoundSocket({ host }) : net._createServerHandle(host, 0, 4);
  const bound = net.BoundSocket ? handle.address() : {};
  handle.getsockname?.(bound);
  const client = owned(new net.Socket({ handle, manualStart: true, sdp: only('shm') }).connect(port, host));
  const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
  expect([peer.remotePort, client.transport]).toEqual([bound.port, 'shm']);
});

test('a server that takes over from another takes its SDP listeners too', async () => {
  const first = await serve(() => expect.unreachable());
  const second = net.createServer(PATIENT_OPTIONS, sayTransport);
  await once(second.listen(first.server), 'listening');
  expect(second.transports).toContain('shm');
  expect(String(await readAll(await connect(first.port)))).toBe('shm');
});

test('instanceof holds in both directions', async () => {
  const { client, peer, server } = await pair();
  for (const socket of [client, peer, new tcp.Socket(), net.Socket()]) {
    expect([socket instanceof net.Socket, socket instanceof tcp.Socket]).toEqual([true, true]);
    expect([socket instanceof net.Server, socket.constructor.name]).toEqual([false, 'Socket']);
  }
  for (const each of [server, new tcp.Server(), net.Server()]) {
    expect([each instanceof net.Server, each instanceof tcp.Server]).toEqual([true, true]);
  }
});

test('subclasses work, by class and by util.inherits', async () => {
  class Greeter extends net.Server {
    constructor() {
      super(PATIENT_OPTIONS, sayTransport);
    }
  }
  class Modern extends net.Socket {
    #writes = 0;
    _write(...args) {
      this.#writes++;
      super._write(...args);
    }
    get writes() {
      return this.#writes;
    }
  }
  function Classic(options) {
    net.Socket.call(this, options);
  }
  inherits(Classic, net.Socket);

  const { port } = await listen(new Greeter());
  const sockets = [Modern, Classic].map((Class) => owned(new Class({ sdp: only('shm') })));
  for (const socket of sockets) {
    socket.connect(port, host).write('hello');
    expect(String(await readAll(socket))).toBe('shm');
  }
  expect(sockets[0].writes).toBe(1);
  expect(sockets.map((socket) => [socket instanceof Modern, socket instanceof Classic])).toEqual([
    [true, false],
    [false, true],
  ]);
});

test("the plain import leaves node:net's own sockets on TCP", async () => {
  const { port } = await serve(sayTransport);
  const socket = owned(tcp.connect(port, host));
  expect([String(await readAll(socket)), 'transport' in socket]).toEqual(['tcp', false]);
});
