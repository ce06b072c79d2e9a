// Only the two holders of a connection can join it. stranger.py plays everyone else.
import { once } from 'node:events';
import { fstatSync } from 'node:fs';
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
  NOBODY,
  needsRoot,
  outcomeOf,
  owned,
  patient,
  self,
  serve,
  shmOnly,
  sleep,
  statsOf,
  until,
} from './common.mjs';

const SECRET = 'for the holders alone';
const USERS = [
  ['the same user', self],
  ['another user', NOBODY],
];
// Being an allowed user must not be enough.
const trusting = { ...patient, allowUsers: [NOBODY] };
const inodeOf = (socket) => fstatSync(socket._handle.fd).ino;

/** Gives a function that calls a method of the mock peer. */
function startStranger(context, user = self) {
  if (user !== self) needsRoot(context);
  const child = local.spawn(['python3', 'test/shm/stranger.py', user]);
  const call = (...request) => {
    child.send(request);
    return child.next();
  };
  return Object.assign(call, { child });
}

/** It writes SECRET to each connection. `accepted()` resolves to the outcome of the first. */
async function secretServer() {
  const server = drive();
  const port = await server.run(
    ({ serve, kept }, secret, sdp, host) =>
      serve(
        (socket) => {
          kept.outcome ??= socket.fallbackReason?.code ?? socket.transport;
          socket.on('error', () => {}).write(secret);
        },
        { sdp },
        { host, port: 0 },
      ),
    SECRET,
    trusting,
    host,
  );
  return { server, port, accepted: () => server.run(({ kept, until }) => until(() => kept.outcome)) };
}

// These show that the mock is turned away below for its proof, and not for a mistake in its messages.
describe('a mock peer that does hold the other end', () => {
  test('has its offer accepted', async (context) => {
    const [stranger, { port }] = [startStranger(context), await secretServer()];
    await stranger('connect', port);
    expect(await stranger('answer', 'its own socket')).toEqual(['claim', 'link', 'accept']);
  });

  test('has its claim answered', async (context) => {
    const stranger = startStranger(context);
    const socket = owned(net.connect({ host, port: await stranger('listen'), sdp: patient }));
    await stranger('accept');
    expect(await stranger('claim', inodeOf(socket), 'its own socket')).toEqual(['link']);
  });

  test.for([
    ['memory that is too small', ['too small']],
    ['memory that is too small for its scale', ['sound', 1]],
    ['a link of too large a scale', ['very large', 5]],
    ['memory that is not sealed', ['not sealed']],
    ['memory that is still writable', ['still writable']],
    ['a pipe for memory', ['a pipe']],
    ['another protocol', ['sound', 0, 0]],
  ])('is served over TCP if it brings %s', async ([, how], context) => {
    const [stranger, { server, port }] = [startStranger(context), await secretServer()];
    await stranger('connect', port);
    expect(await stranger('answer', 'its own socket', ...how)).not.toContain('link');
    expect(await stranger('read_tcp')).toBe(SECRET);
    await server.run(({ held, until }) => until(() => held().mappings + held().bufferBytes === 0));
    expect(String(await once(await connect(port), 'data'))).toBe(SECRET);
  });
});

describe.for(USERS)('a process of %s that holds the announced name', ([, user]) => {
  async function squat(context) {
    const { server, port } = await listen(plain.createServer(echo));
    const stranger = startStranger(context, user);
    await stranger('announce', port);
    return { stranger, server, port };
  }

  test.for([patient, shmOnly])('keeps no client from a server with %j', async (sdp, context) => {
    const { stranger, server: placeholder, port } = await squat(context);
    placeholder.close();
    const { server } = await serve(echo, { sdp }, { port });
    expect(server.transports).toContain('shm');
    expect(await echoed(await connect(port, { sdp: trusting }), SECRET)).toBe(SECRET);
    expect(await stranger('bytes_from_visitors')).toBe(0);

    stranger.child.kill();
    await stranger.child.exit();
    await connect(port);
  });

  test('takes no client from a plain server', async (context) => {
    const { stranger, port } = await squat(context);
    const socket = await connect(
      port,
      { sdp: { transports: patient.transports, allowUsers: [NOBODY] } },
      'tcp',
    );
    expect(await echoed(socket, SECRET)).toBe(SECRET);
    expect(await stranger('bytes_from_visitors')).toBe(0);
  });

  test('does not make a closed port open', async (context) => {
    const { server, port } = await squat(context);
    server.close();
    for (const sdp of [trusting, shmOnly])
      expect((await closed(net.connect({ host, port, sdp }))).code).toBe('ECONNREFUSED');
  });
});

describe("a process that offers in a plain client's name", () => {
  test.for([
    ['another user', 'its own socket', NOBODY, [], 'SDP_CLIENT_USED_TCP'],
    ...['nothing', 'its own socket', 'the proof that it was sent'].map((proof) => [
      'the same user',
      proof,
      self,
      ['claim', 'link', 'reject'],
      'SDP_UNVERIFIED',
    ]),
  ])('as %s, and shows %s, gets no byte', async ([, proof, user, heard, code], context) => {
    const [stranger, { server, port, accepted }] = [startStranger(context, user), await secretServer()];
    await server.freeze();
    const client = startStranger(context, self);
    await stranger('offer', await client('connect_without_offer', port));
    server.thaw();
    expect(await stranger('answer', proof)).toEqual(heard);
    expect(await accepted()).toBe(code);
    await client('write_tcp', SECRET);
    expect(await stranger('can_read', SECRET)).toBe(false);
    expect(await client('read_tcp')).toBe(SECRET);
    expect(await statsOf(server)).toMatchObject({ bytesSent: 0, connections: 0 });
  });
});

/** A client whose offer stands, since its server has yet to accept. */
async function offering() {
  const { server, port } = await secretServer();
  await server.freeze();
  const socket = owned(net.connect({ host, port, sdp: trusting }));
  await until(() => socket._handle?.fd >= 0);
  return { server, socket };
}

describe.for(USERS)("a process of %s that claims a client's offer", ([, user]) => {
  test.for(['nothing', 'its own socket'])(
    'with %s hears nothing, and the server still joins',
    async (proof, context) => {
      const stranger = startStranger(context, user);
      const { server, socket } = await offering();
      expect(await stranger('claim', inodeOf(socket), proof)).toEqual([]);
      server.thaw();
      expect([String(await once(socket, 'data')), socket.transport]).toEqual([SECRET, 'shm']);
    },
  );

  test('that a plain server has accepted hears nothing', async (context) => {
    const stranger = startStranger(context, user);
    const { port, sockets } = await listen(plain.createServer(echo));
    await stranger('announce', port);
    const socket = await connect(port, { sdp: { ...trusting, fallbackDelay: 1 } }, 'tcp');
    await until(() => sockets.size === 1);
    expect(await stranger('claim', inodeOf(socket), 'its own socket')).toEqual([]);
    expect([await echoed(socket, SECRET), socket.transport]).toEqual([SECRET, 'tcp']);
  });
});

test("another user can't end an offer by refusing it", async (context) => {
  const stranger = startStranger(context, NOBODY);
  const { server, socket } = await offering();
  expect(await stranger('claim', inodeOf(socket), 'nothing', 'refusal')).toEqual([]);
  server.thaw();
  expect([String(await once(socket, 'data')), socket.transport]).toEqual([SECRET, 'shm']);
});

// A server that is out of descriptors has no proof to send with its refusal, so its user is believed without one.
test("a refusal from the server's user leaves the stream whole, on TCP", async (context) => {
  const stranger = startStranger(context);
  const { port } = await listen(plain.createServer(echo));
  await stranger('announce', port);
  const socket = await connect(port, { sdp: { transports: patient.transports } }, 'tcp');
  await echoed(socket, 'accepted');
  expect(await stranger('claim', inodeOf(socket), 'nothing', 'refusal')).toEqual([]);
  expect([await echoed(socket, SECRET), socket.transport]).toEqual([SECRET, 'tcp']);
});

// Each target is stopped meanwhile, so that the stranger's own copy is not the last.
describe.for([0, 8])('a descriptor that is slow to close, behind %i others, holds nothing up', (behind) => {
  const answersAtOnce = (process) => Promise.race([statsOf(process).then(() => true), sleep(10_000)]);

  test.for(['control', 'doorbell'])("on a link's %s socket", async (name, context) => {
    const [stranger, { server, port }] = [startStranger(context, NOBODY), await secretServer()];
    await stranger('connect', port);
    expect(await stranger('answer', 'its own socket')).toEqual(['claim', 'link', 'accept']);
    await server.freeze();
    await stranger('send_slow_socket', name, behind);
    server.thaw();
    expect(String(await once(await connect(port, { sdp: patient }), 'data'))).toBe(SECRET);
    expect(await answersAtOnce(server)).toBe(true);
  });

  test('in the backlog of an announced name', async (context) => {
    const [stranger, { server, port }] = [startStranger(context, NOBODY), await secretServer()];
    await stranger('send_slow_socket', `sdp-net/2/${host}:${port}`, behind);
    await server.run(({ kept, once }) => once(kept.server.close(), 'close'));
    expect(await answersAtOnce(server)).toBe(true);
  });

  test('at an offer', async (context) => {
    const [stranger, client, { server, port }] = [
      startStranger(context, NOBODY),
      drive(),
      await secretServer(),
    ];
    await server.freeze();
    const inode = await client.run(
      async ({ connect, kept, require }, options) => {
        kept.socket = await connect(options);
        return require('node:fs').fstatSync(kept.socket._handle.fd).ino;
      },
      { host, port },
    );
    await client.freeze();
    await stranger('send_slow_socket', `sdp-net/2/offer/${inode}`, behind);
    client.thaw();
    server.thaw();
    await client.run(({ kept, until }) => until(() => kept.socket.transport === 'shm'));
  });
});

test("another user who leaves a hand-over unanswered isn't joined again for a while", async (context) => {
  needsRoot(context);
  const { server, port } = await echoProcess({ sdp: { allowUsers: [self] }, user: NOBODY });
  const client = drive();
  const options = { host, port, sdp: trusting };
  expect(await client.run(outcomeOf, options)).toBe('shm');
  await server.freeze();
  await client.run(
    ({ kept, require }) =>
      void require('node:child_process').spawnSync('true', { stdio: [kept.sockets[0]._handle.fd] }),
  );
  server.thaw();
  expect(await client.run(outcomeOf, options)).toBe('SDP_TIMEOUT');
});

test("a stranger's name with a full backlog is soon no longer waited for", async (context) => {
  const { port } = await listen(plain.createServer(echo));
  const stranger = startStranger(context, NOBODY);
  await stranger('announce', port);
  await stranger('fill_backlog');
  const timers = await drive().run(
    async ({ connect, require, sleep }, options) => {
      const timers = [];
      const init = (_, type) => type === 'Timeout' && timers.push(timers.pop() + 1);
      for (let i = 0; i < 8; i++) {
        timers.push(0);
        const hook = require('node:async_hooks').createHook({ init }).enable();
        await connect(options);
        hook.disable();
        await sleep(30);
      }
      return timers;
    },
    { host, port },
  );
  expect(timers[0]).toBeGreaterThan(0);
  expect(timers.slice(4)).toEqual([0, 0, 0, 0]);
});

test('a peer that spoils a message gets that connection reset with EPROTO, and no other', async () => {
  const [server, client] = [drive(), drive()];
  const port = await server.run(
    ({ serve, kept, closed }, sdp) =>
      serve(
        (socket) => {
          const closing = closed(socket.pipe(socket));
          kept.firstClosed ??= closing;
        },
        { sdp },
      ),
    patient,
  );
  await client.run(
    async ({ kept, connect, once }, options) => {
      kept.sockets = [await connect(options), await connect(options)];
      kept.sockets[1].write('x');
      await once(kept.sockets[1], 'data');
    },
    { host, port, sdp: patient },
  );
  await server.freeze();
  await client.run(({ kept, closed, require }) => {
    const fs = require('node:fs');
    kept.closed = closed(kept.sockets[0]);
    kept.sockets[0].write('to be spoilt');
    // It rewrites its own ring, whose entries are as native/fabric/shm/layout.h has them.
    const [ENTRY_SIZE, LENGTH_OFFSET] = [128, 12];
    const [, hex] = fs.readFileSync('/proc/self/maps', 'utf8').match(/^(\w+)-\w+ rw-s .*memfd:sdp-net/m);
    const [start, memory] = [Number.parseInt(hex, 16), fs.openSync('/proc/self/mem', 'r+')];
    const ring = Buffer.alloc(65_536);
    fs.readSync(memory, ring, 0, ring.length, start);
    const entry = Math.floor(ring.indexOf('to be spoilt') / ENTRY_SIZE) * ENTRY_SIZE;
    fs.writeSync(memory, Buffer.alloc(4, 0xff), 0, 4, start + entry + LENGTH_OFFSET);
  });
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
