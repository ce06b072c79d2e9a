// An SDP attempt takes nothing from the time that a connect has for TCP.
import { describe, expect, test } from 'vitest';
import { preloaded } from '../preload/support.mjs';
import { drive } from '../support/index.mjs';

/** A stopped server: its kernel still accepts TCP, and SDP gets no answer. */
async function silentServer() {
  const server = drive();
  const port = await server.run(({ serve }) => serve(() => {}, {}, { host: '127.0.0.1', port: 0 }));
  await server.freeze();
  return port;
}

/**
 * Connects over a network on which TCP takes `latency` ms (null is for ever), with the loop stalled for `stall` ms just
 * after TCP has started. Gives the events up to the outcome.
 */
async function connectSlowly({ require }, { latency = 0, stall = 0, twoAddresses, secure, ...options }) {
  const { TCP } = process.binding('tcp_wrap');
  const { connect } = TCP.prototype;
  TCP.prototype.connect = function (...args) {
    if (stall) setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, stall));
    if (latency === 0) return connect.apply(this, args);
    if (latency !== null) setTimeout(() => connect.apply(this, args), latency);
    return 0;
  };
  const addresses = [
    { address: '127.0.0.1', family: 4 },
    { address: '::1', family: 6 },
  ];
  const lookup = (_name, _options, done) => done(null, addresses);
  const where = twoAddresses ? { host: 'both.test', lookup, autoSelectFamily: true } : { host: '127.0.0.1' };
  const socket = require(secure ? 'node:tls' : 'node:net').connect({ ...where, ...options });
  const alive = setTimeout(() => {}, 20_000);
  const events = [];
  socket.on('connectionAttemptTimeout', () => events.push('next address'));
  await new Promise((resolve) => {
    for (const event of ['connect', 'timeout', 'error']) socket.on(event, () => resolve(events.push(event)));
  });
  clearTimeout(alive);
  socket.destroy();
  return { events, reason: socket.fallbackReason?.code };
}

const run = async (options, env) =>
  preloaded(connectSlowly, {
    args: [{ port: await silentServer(), ...options }],
    env: { SDP_FALLBACK_DELAY: '400', ...env },
  }).result();

describe.each([
  [
    'the time for each address',
    { twoAddresses: true, autoSelectFamilyAttemptTimeout: 300 },
    ['next address', 'error'],
  ],
  ["the socket's timeout", { timeout: 300 }, ['timeout']],
])('%s', (_, limit, onExpiry) => {
  const connected = { events: ['connect'], reason: 'SDP_TIMEOUT' };

  test.each([false, true])('is all left to a slow TCP, with TLS %s', async (secure) => {
    expect(await run({ ...limit, secure, latency: 260 })).toMatchObject(connected);
  });

  test('does not end a TCP connect that finished while the loop was stalled', async () => {
    expect(await run({ ...limit, stall: 350 })).toMatchObject(connected);
  });

  test('still ends a TCP connect that gets no answer', async () => {
    expect((await run({ ...limit, latency: null })).events).toEqual(onExpiry);
  });

  test('still ends an SDP attempt where TCP is not allowed', async () => {
    expect((await run(limit, { SDP_TRANSPORTS: 'shm' })).events).toEqual(onExpiry);
  });
});

test('a TLS socket over a connecting one still times out, if its handshake gets no answer', async () => {
  async function secure({ require }, port) {
    const socket = require('node:net').connect(port, '127.0.0.1');
    await require('node:events').once(require('node:tls').connect({ socket }).setTimeout(100), 'timeout');
    socket.destroy();
    return socket.transport;
  }
  const options = { args: [await silentServer()], env: { SDP_FALLBACK_DELAY: '400' } };
  expect(await preloaded(secure, options).result()).toBe('tcp');
});
