// A client's 'connect' waits a little for SDP. That wait never fails a connect, and a later answer still joins.
import { describe, expect, test } from 'vitest';
import { certificate, preloaded } from './support.mjs';

const { pem } = certificate();

/** An echo server whose JavaScript is blocked, so that only its kernel accepts, until `resume()`. */
async function blockedServer({ secure = false } = {}) {
  function serve({ require, send }, secure, pem) {
    const echo = (socket) => socket.on('error', () => {}).pipe(socket);
    const server = require(secure ? 'node:tls' : 'node:net').createServer({ key: pem, cert: pem }, echo);
    server.listen(0, '127.0.0.1', () => {
      send(server.address().port);
      require('./test/support/block.cjs').block();
    });
  }
  const child = preloaded(serve, { args: [secure, pem] });
  const port = await child.next();
  await child.printed(/blocked/);
  return { port, resume: () => child.write('\n') };
}

describe.for([
  ['a socket', {}],
  ['a TLS socket', { secure: true }],
  ['a TLS socket over another', { secure: true, layered: true }],
  ['a TLS socket over one of the plain import', { secure: true, layered: true, imported: true }],
])('%s', ([, kind]) => {
  test('connects to a busy server at once, and joins when that gets to it', async () => {
    async function dial({ net, require, send }, port, { secure, layered }, ca) {
      const { once } = require('node:events');
      const storage = new (require('node:async_hooks').AsyncLocalStorage)();
      const published = [];
      for (const name of ['fallback', 'transportchange']) {
        require('node:diagnostics_channel').subscribe(`sdp-net:${name}`, ({ reason, to }) =>
          published.push([reason?.code ?? to, storage.getStore()]),
        );
      }
      const socket = storage.run('mine', () => {
        const target = { port, host: '127.0.0.1' };
        if (!secure) return require('node:net').connect(target);
        const beneath = layered ? net.connect(target) : undefined;
        const above = require('node:tls').connect({ ...target, ca, socket: beneath });
        return Object.assign(above, { reporter: beneath });
      });
      const reporter = socket.reporter ?? socket;
      const report = () => [reporter.transport, reporter.fallbackReason?.code, reporter.sdpInfo()?.transport];
      const changes = [];
      socket.on('transportchange', (change) => changes.push([change, storage.getStore()]));
      await once(socket, 'connect');
      socket.write('early, ');
      send(report());
      await once(socket, 'transportchange');
      const joined = report();
      return { joined, changes, published, text: (await socket.end('late').toArray()).join('') };
    }
    const { port, resume } = await blockedServer(kind);
    const client = preloaded(dial, {
      args: [port, kind, pem],
      env: { SDP_FALLBACK_DELAY: '' },
      ...(kind.imported && { nodeArgs: [] }),
    });
    expect(await client.next()).toEqual(['tcp', 'SDP_TIMEOUT', null]);
    resume();
    expect(await client.result()).toEqual({
      joined: ['shm', null, 'shm'],
      changes: [[{ from: 'tcp', to: 'shm' }, 'mine']],
      published: [
        ['SDP_TIMEOUT', 'mine'],
        ['shm', 'mine'],
      ],
      text: 'early, late',
    });
  });
});

/** Gives the events up to the outcome. The loop stalls for `stall` ms, from just after TCP has connected. */
async function connectWith({ require }, { twoAddresses, secure, stall = 0, ...options }) {
  const { blockFor } = require('./test/support/block.cjs');
  const addresses = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
  const lookup = (_name, _options, done) => done(null, addresses);
  const where = twoAddresses ? { host: 'both.test', lookup, autoSelectFamily: true } : { host: '127.0.0.1' };
  const module = require(secure ? 'node:tls' : 'node:net');
  // Loading TLS must not use up the time for the first address.
  module.createSecureContext?.();
  await new Promise(setImmediate);
  const socket = module.connect({ ...where, ...options });
  setImmediate(blockFor, stall);
  const events = [];
  socket.on('connectionAttemptTimeout', () => events.push('next address'));
  await new Promise((resolve) => {
    for (const event of ['connect', 'timeout', 'error']) socket.on(event, () => resolve(events.push(event)));
  });
  socket.destroy();
  return { events, reason: socket.fallbackReason?.code };
}

describe.for([
  [
    'the time for each address',
    { twoAddresses: true, autoSelectFamilyAttemptTimeout: 300 },
    ['next address', 'error'],
  ],
  ["the socket's timeout", { timeout: 300 }, ['timeout']],
])('%s', ([, limit, onExpiry]) => {
  async function run(options, env) {
    const { port } = await blockedServer();
    const args = [{ port, ...limit, ...options }];
    return preloaded(connectWith, { args, env: { SDP_FALLBACK_DELAY: '600', ...env } }).result();
  }

  test.for([
    ['', {}],
    [' under TLS', { secure: true }],
    [' when the loop stalls past both', { stall: 700 }],
  ])('does not end a longer wait for SDP%s', async ([, options]) => {
    expect(await run(options)).toEqual({ events: ['connect'], reason: 'SDP_TIMEOUT' });
  });

  test('does end the wait where TCP is not allowed', async () => {
    expect((await run({}, { SDP_TRANSPORTS: 'shm' })).events).toEqual(onExpiry);
  });
});

test.for([false, true])(
  'destroy() during the wait is as during a connect, with several addresses %s',
  async (several) => {
    async function abandon({ require }, port, several, isWaiting) {
      const addresses = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
      const lookup = (_name, _options, done) => done(null, addresses);
      const host = several ? 'both.test' : '127.0.0.1';
      const socket = require('node:net').connect({ port, host, lookup, autoSelectFamily: true });
      const events = [];
      for (const name of ['connect', 'connectionAttemptFailed', 'error', 'close'])
        socket.on(name, (...args) => events.push([name, args.at(-1)?.code]));
      socket.write('lost', (error) => events.push(['written', error?.code]));
      // Without the wait, this comes between the call of connect(2) and its outcome.
      await new Promise((resolve) => (isWaiting ? setTimeout(resolve, 100) : process.nextTick(resolve)));
      const { connecting } = socket;
      await require('node:events').once(socket.destroy(), 'close');
      return { connecting, events };
    }
    const { port } = await blockedServer();
    const plain = await preloaded(abandon, { args: [port, several, false], nodeArgs: [] }).result();
    expect(plain.connecting).toBe(true);
    // The process ends, so the wait has left no timer behind.
    const env = { SDP_FALLBACK_DELAY: '3600000' };
    expect(await preloaded(abandon, { args: [port, several, true], env }).result()).toEqual(plain);
  },
);

test('a socket that was bound beforehand joins too', async () => {
  async function dial({ require }) {
    const { once } = require('node:events');
    const net = require('node:net');
    const server = net.createServer((socket) => socket.end(socket.remoteAddress));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const handle = net._createServerHandle('127.0.0.7', 0, 4);
    const socket = new net.Socket({ handle, manualStart: true }).connect(server.address().port, '127.0.0.1');
    const seenAs = String(await socket.toArray());
    server.close();
    return [socket.transport, seenAs];
  }
  expect(await preloaded(dial).result()).toEqual(['shm', '127.0.0.7']);
});

test("a server of the client's own thread is waited for while the program keeps their loop busy", async () => {
  async function dial({ require }) {
    const { once } = require('node:events');
    const net = require('node:net');
    const { blockFor } = require('./test/support/block.cjs');
    const events = [];
    const server = net.createServer((socket) => events.push('connection') && socket.end());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const sockets = [1, 2].map(() => net.connect(server.address().port, '127.0.0.1').resume());
    // Both have connected by then, and the server has accepted at most one.
    setImmediate(blockFor, 25);
    await Promise.all(sockets.map((socket) => once(socket, 'connect')));
    server.close();
    return events;
  }
  expect(await preloaded(dial, { env: { SDP_FALLBACK_DELAY: '' } }).result()).toEqual([
    'connection',
    'connection',
  ]);
});
