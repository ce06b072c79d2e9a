import { spawnSync } from 'node:child_process';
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
  local,
  needs,
  patient,
  serve,
  shmOnly,
  statsOf,
  until,
} from './common.mjs';

const NOBODY = 65534;
const self = process.getuid();
const needsRoot = (context) => needs(context, self === 0, 'needs root, to run a process as another user');
const stranger = (action, address, user) =>
  local.spawn(['python3', 'test/shm/stranger.py', action, address, user]);

describe('another user', () => {
  test.for([
    ['neither lists the other', [], [], 'EACCES'],
    ['only the server lists the client', [self], [], 'EACCES'],
    ['only the client lists the server', [], [NOBODY], 'ECONNREFUSED'],
  ])('is reached over TCP if %s', async ([, serverAllows, allowUsers, code], context) => {
    needsRoot(context);
    const { server, port } = await echoProcess({ user: NOBODY, sdp: { allowUsers: serverAllows } });
    const socket = await connect(port, { sdp: { ...patient, allowUsers } }, 'tcp');
    expect(await echoed(socket, 'x')).toBe('x');
    const fallbackReason = { code: 'SDP_OTHER_USER', message: expect.stringContaining(`uid ${NOBODY}`) };
    expect(socket.fallbackReason).toEqual(fallbackReason);
    const error = await closed(net.connect({ host, port, sdp: { ...shmOnly, allowUsers } }));
    expect(error).toMatchObject({ code, fallbackReason });
    expect((await statsOf(server)).established).toEqual({ rdma: 0, shm: 0, tcp: 1 });
  });

  test('is reached over shm if each lists the other, and only by the sockets that do', async (context) => {
    needsRoot(context);
    const { port } = await echoProcess({ user: NOBODY, env: { SDP_ALLOW_USERS: `12, ${self}` } });
    expect(await echoed(await connect(port, { sdp: { allowUsers: [NOBODY] } }), 'x')).toBe('x');
    expect((await connect(port, { sdp: patient }, 'tcp')).fallbackReason.code).toBe('SDP_OTHER_USER');
  });

  test('is not heard, however it greets', async (context) => {
    needsRoot(context);
    const { port } = await serve();
    expect(await stranger('greet', `${host}:${port}`, NOBODY).next()).toEqual([]);
  });
});

describe('in a user namespace', () => {
  const canUnshare = spawnSync('unshare', ['--map-root-user', 'true']).status === 0;
  const attempt = ({ connect }, options) =>
    connect(options).then((socket) => socket.fallbackReason?.code ?? socket.transport);
  // The namespace maps one user at most, and shows all others as 65534.
  const cases = [
    ['that maps nobody', ['--user'], []],
    ['where 65534 is its own uid', [`--map-user=${NOBODY}`], []],
    ['with 65534 in allowUsers', ['--map-root-user'], [NOBODY]],
  ];
  const OTHER = 12345;

  test.for(cases)(
    '%s, a client does not trust an unmapped server',
    async ([, flags, allowUsers], context) => {
      needsRoot(context);
      needs(context, canUnshare, 'needs the right to make a user namespace');
      const { port } = await echoProcess({ user: OTHER, sdp: { allowUsers: [self] } });
      const client = drive({ under: ['unshare', ...flags] });
      expect(await client.run(attempt, { host, port, sdp: { ...patient, allowUsers } })).toBe(
        'SDP_OTHER_USER',
      );
    },
  );

  test.for(cases)(
    '%s, a server does not trust an unmapped client',
    async ([, flags, allowUsers], context) => {
      needsRoot(context);
      needs(context, canUnshare, 'needs the right to make a user namespace');
      const { port } = await echoProcess({ under: ['unshare', ...flags], sdp: { allowUsers } });
      expect(await stranger('greet', `${host}:${port}`, OTHER).next()).toEqual([]);
    },
  );

  test('a mapped user keeps shm', async (context) => {
    needs(context, canUnshare, 'needs the right to make a user namespace');
    const { port } = await echoProcess({ under: ['unshare', '--map-root-user'] });
    expect(await echoed(await connect(port), 'x')).toBe('x');
  });

  test('that maps every uid, nobody is a user like any other', async (context) => {
    needsRoot(context);
    const { port } = await echoProcess({ user: NOBODY });
    expect(await stranger('greet', `${host}:${port}`, NOBODY).next()).toEqual(['proper']);
  });
});

describe("a user who takes a listener's name first", () => {
  async function squat(context) {
    needsRoot(context);
    const { server, port } = await listen(plain.createServer(), { host: '0.0.0.0' });
    const squatter = stranger('squat', `${host}:${port}`, NOBODY);
    await squatter.next();
    server.close();
    return { squatter, port };
  }

  test('gets no byte and no descriptor, and clients reach the true server over TCP', async (context) => {
    const { squatter, port } = await squat(context);
    const { server, sockets } = await serve(echo, { sdp: { transports: ['shm', 'tcp'] } }, { port });
    expect(server.transports).toEqual(['tcp']);
    const socket = await connect(port, { sdp: patient }, 'tcp');
    expect(await echoed(socket, 'secret')).toBe('secret');
    expect(socket.fallbackReason.code).toBe('SDP_OTHER_USER');
    expect([...sockets][0].fallbackReason.code).toBe('SDP_NAME_TAKEN');
    expect(await squatter.next()).toEqual({ bytes: 0, descriptors: 0 });

    squatter.kill();
    await until(() => server.transports.includes('shm'));
    expect(await echoed(await connect(port), 'x')).toBe('x');
  });

  test('is passed over for a true server on every address', async (context) => {
    const { squatter, port } = await squat(context);
    await serve(echo, {}, { host: '0.0.0.0', port });
    expect(await echoed(await connect(port), 'secret')).toBe('secret');
    expect(await squatter.next()).toEqual({ bytes: 0, descriptors: 0 });
  });

  test('makes a server without TCP fail with EADDRINUSE', async (context) => {
    const { port } = await squat(context);
    const [error] = await once(net.createServer({ sdp: shmOnly }).listen({ host, port }), 'error');
    expect(error).toMatchObject({ code: 'EADDRINUSE', fallbackReason: { code: 'SDP_NAME_TAKEN' } });
  });
});

test('a server keeps only a link that is greeted properly', async () => {
  const { server, port } = await echoProcess();
  const descriptors = await server.run(({ held }) => held().descriptors);
  expect(await stranger('greet', `${host}:${port}`, self).next()).toEqual(['proper']);
  await server.run(({ held, until }, before) => until(() => held().descriptors === before), descriptors);
  expect(await echoed(await connect(port), 'x')).toBe('x');
});

describe('a client that rewrites its shared memory', () => {
  // Offsets in the client's half of the first slot (native/fabric/shm/layout.h).
  const SLOT = 2048;
  const SENT = SLOT + 16;
  const [CLIENT, SERVER] = [SLOT + 704, SLOT + 728];
  const [IPV4, PORT] = [12, 20];

  async function liar() {
    const client = drive();
    await client.run(({ kept, require }) => {
      const fs = require('node:fs');
      const isMemory = (fd) =>
        fs.existsSync(`/proc/self/fd/${fd}`) && /memfd:sdp-net/.test(fs.readlinkSync(`/proc/self/fd/${fd}`));
      kept.rewrite = (offset, bytes) =>
        fs.writeSync(
          Number(fs.readdirSync('/proc/self/fd').find(isMemory)),
          Buffer.from(bytes),
          0,
          bytes.length,
          offset,
        );
    });
    return client;
  }

  test.each([
    ['another of its own addresses', CLIENT + IPV4, [127, 0, 0, 9], '127.0.0.9'],
    ['a remote address', CLIENT + IPV4, [192, 0, 2, 1], 'ECONNREFUSED'],
    ['to have called another address', SERVER + IPV4, [127, 0, 0, 9], 'ECONNREFUSED'],
    ['to have called another port', SERVER + PORT, [0, 0], 'ECONNREFUSED'],
  ])('and claims %s', async (_, offset, bytes, outcome) => {
    const [server, client] = [drive(), await liar()];
    const port = await server.run(
      ({ serve }, where) => serve((socket) => socket.end(socket.remoteAddress), {}, where),
      { host, port: 0 },
    );
    await server.freeze();
    await client.run(
      async ({ net, kept, until }, options, ...lie) => {
        kept.outcome = net
          .connect(options)
          .toArray()
          .then(String, (error) => error.code);
        await until(() => net.stats().bufferBytes > 0);
        kept.rewrite(...lie);
      },
      { host, port, sdp: shmOnly },
      offset,
      bytes,
    );
    server.thaw();
    expect(await client.run(({ kept }) => kept.outcome)).toBe(outcome);
  });

  test('to spoil a message gets that connection reset with EPROTO, and no other', async () => {
    const [server, client] = [drive(), await liar()];
    const port = await server.run(({ serve, kept, closed }) =>
      serve((socket) => {
        const closing = closed(socket.pipe(socket));
        kept.firstClosed ??= closing;
      }),
    );
    await client.run(
      async ({ kept, connect, once }, options) => {
        kept.sockets = [await connect(options), await connect(options)];
        kept.sockets[1].write('x');
        await once(kept.sockets[1], 'data');
      },
      { host, port, sdp: shmOnly },
    );
    await server.freeze();
    await client.run(({ kept, closed }, offset) => {
      kept.closed = closed(kept.sockets[0]);
      kept.sockets[0].write('x');
      // Counts one message more than was sent, in a buffer that holds none.
      kept.rewrite(offset, [3]);
    }, SENT);
    server.thaw();

    expect(await server.run(({ kept }) => kept.firstClosed)).toBe('EPROTO');
    expect((await statsOf(server)).protocolErrors).toBe(1);
    const seen = await client.run(async ({ kept, once }) => {
      kept.sockets[0].resume();
      kept.sockets[1].write('y');
      return [String(await once(kept.sockets[1], 'data')), await kept.closed];
    });
    expect(seen).toEqual(['y', 'ECONNRESET']);
  });
});
