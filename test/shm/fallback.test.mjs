import { once } from 'node:events';
import { readFileSync } from 'node:fs';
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
  owned,
  patient,
  serve,
  shmOnly,
  statsOf,
  until,
} from './common.mjs';

describe('one port', () => {
  test('serves plain clients and sdp-net clients', async () => {
    const { server, port, sockets } = await serve(echo);
    expect(server.transports.filter((transport) => transport !== 'rdma')).toEqual(['shm', 'tcp']);
    expect(await echoed(owned(plain.connect(port, host)), 'plain')).toBe('plain');
    expect(await echoed(await connect(port, { sdp: patient }), 'sdp')).toBe('sdp');
    expect([...sockets].map((socket) => [socket.transport, socket.fallbackReason?.code])).toEqual([
      ['tcp', 'SDP_CLIENT_USED_TCP'],
      ['shm', undefined],
    ]);
  });

  const servers = {
    plain: () => plain.createServer(),
    default: () => net.createServer(),
    'shm-only': () => net.createServer({ sdp: shmOnly }),
  };
  const kinds = Object.keys(servers);
  test.each(kinds.flatMap((first) => kinds.map((second) => [first, second])).slice(1))(
    'held by a %s server is refused to a %s one, until it closes',
    async (first, second) => {
      const { server, port } = await listen(servers[first]());
      const [error] = await once(servers[second]().listen({ host, port }), 'error');
      expect(error).toMatchObject({ code: 'EADDRINUSE', syscall: 'listen', address: host, port });
      server.close();
      await listen(servers[second](), { port });
    },
  );

  test("that passes to a plain server takes new clients there, while the old server's go on", async () => {
    const { server, port } = await echoProcess();
    const old = await connect(port);
    await echoed(old, 'x');
    await server.run(({ kept }) => void kept.server.close());
    await listen(plain.createServer(echo), { port });
    expect((await connect(port, { sdp: patient }, 'tcp')).fallbackReason.code).toBe('SDP_NO_LISTENER');
    expect(await echoed(old, 'y')).toBe('y');
  });

  async function stormOf(port) {
    for (let i = 0; i < 200; i++) (await connect(port, { sdp: patient }, 'tcp')).destroy();
  }

  test('of a plain server costs its clients no spinning', async () => {
    const { port } = await listen(plain.createServer(echo));
    const stats = await drive().run(
      async ({ net, closed, sleep }, options) => {
        // Each refusal is followed by silence, in which a spin would run to its end.
        for (let i = 0; i < 10; i++) await Promise.all([closed(net.connect(options)), sleep(10)]);
        return net.stats();
      },
      { host, port, sdp: shmOnly },
    );
    expect(stats).toMatchObject({ spinHits: 0, spinMisses: 0 });
  });

  test('that this thread takes over is found at once, even after a storm of plain connections', async () => {
    const { server, port } = await listen(plain.createServer(echo));
    await stormOf(port);
    server.close();
    await serve(echo, { sdp: shmOnly }, { port });
    expect(await echoed(await connect(port, { sdp: patient }), 'x')).toBe('x');
  });

  test('that another process takes over after such a storm is found at once', async () => {
    const successor = drive();
    const { server, port } = await listen(plain.createServer(echo));
    await stormOf(port);
    server.close();
    await successor.run(({ serve }, where) => serve((socket) => socket.pipe(socket), {}, where), {
      host,
      port,
    });
    expect(await echoed(await connect(port, { sdp: patient }), 'x')).toBe('x');
  });

  test('is reached at once after its server is killed and restarted', async () => {
    const { server, port } = await echoProcess();
    const old = await connect(port);
    await echoed(old, 'x');
    await statsOf(server);
    server.kill('SIGKILL');
    expect(await closed(old)).toBeUndefined();
    await server.exit();
    await serve(echo, {}, { port });
    expect(await echoed(await connect(port, { sdp: patient }), 'y')).toBe('y');
  });
});

describe.each([
  ['at once', 'SDP_NO_LISTENER', { sdp: { transports: ['tcp'] } }],
  ['after a wait', 'SDP_TIMEOUT', {}],
])('falling back %s', (_, code, serverOptions) => {
  async function fallBack(options, prepare) {
    const { server, port } = await echoProcess(serverOptions);
    await server.freeze();
    const socket = owned(net.connect({ host, port, sdp: { fallbackDelay: 30 }, ...options }));
    prepare(socket);
    await once(socket, 'connect');
    expect([socket.transport, socket.fallbackReason.code, socket.sdpInfo()]).toEqual([
      'tcp',
      code,
      undefined,
    ]);
    server.thaw();
    return socket;
  }

  test('keeps listeners, writes, end() and the encoding', async () => {
    const events = [];
    const names = ['connect', 'ready', 'finish', 'end', 'close'];
    let text = '';
    const socket = await fallBack({ localAddress: '127.0.0.3' }, (socket) => {
      for (const name of names) socket.on(name, () => events.push(name));
      socket.setEncoding('hex').on('data', (data) => {
        text += data;
      });
      socket.write('a', () => events.push('written'));
      socket.end('b');
    });
    expect(socket.localAddress).toBe('127.0.0.3');
    expect(await closed(socket)).toBeUndefined();
    expect(text).toBe('6162');
    expect(events.filter((name) => name !== 'written')).toEqual(names);
    expect(events).toContain('written');
  });

  test('keeps onread, keep-alive, unref() and the timeout', async () => {
    const sizes = [];
    const onread = { buffer: Buffer.alloc(2), callback: (size) => sizes.push(size) };
    const socket = await fallBack({ onread, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) => {
      socket.setTimeout(100).unref().write('abc');
    });
    await until(() => sizes.length === 2);
    expect(sizes).toEqual([2, 1]);
    expect(socket._handle.hasRef()).toBe(false);
    socket.write('d');
    await once(socket, 'timeout');
    // The kernel's table shows the keep-alive timer as 02.
    const hex = (port) => port.toString(16).toUpperCase().padStart(4, '0');
    const row = new RegExp(`:${hex(socket.localPort)} \\w+:${hex(socket.remotePort)} \\w+ \\S+ 02:`);
    await until(() => row.test(readFileSync('/proc/net/tcp', 'utf8')));
  });
});
