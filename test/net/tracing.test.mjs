// What tracers see: the same program reports it over node:net, the plain import and the preload.
import { describe, expect, test } from 'vitest';
import { local } from '../support/index.mjs';

async function trace({ require }, name) {
  const { AsyncLocalStorage } = require('node:async_hooks');
  const { subscribe } = require('node:diagnostics_channel');
  const { once } = require('node:events');
  const { until } = require('./test/support/wait.cjs');
  const storage = new AsyncLocalStorage();
  // A module may well be loaded inside some request.
  const net = storage.run('require', () => require(name));

  const contexts = {};
  const note = (what) => () => {
    contexts[what] = [...new Set([...(contexts[what] ?? []), storage.getStore() ?? 'none'])];
  };
  const watch = (who, emitter, events) => {
    for (const event of events) emitter.on(event, note(`${who} ${event}`));
  };
  const published = [];
  const listenChannels = ['asyncStart', 'asyncEnd', 'error'].map(
    (step) => `tracing:net.server.listen:${step}`,
  );
  for (const channel of ['net.client.socket', 'net.server.socket', ...listenChannels]) {
    subscribe(channel, (message) => published.push(`${channel} ${Object.keys(message)}`));
  }
  const entries = [];
  new PerformanceObserver((list) => entries.push(...list.getEntries())).observe({ type: 'net' });

  const events = ['data', 'end', 'finish', 'drain', 'close', 'timeout'];
  const server = net.createServer({ allowHalfOpen: true }, (socket) => {
    watch('peer', socket, events);
    socket.on('end', () => storage.run('reply', () => socket.end('reply', note('reply callback'))));
  });
  watch('server', server, ['listening', 'connection', 'close']);
  await storage.run('listen', () => once(server.listen(0, '127.0.0.1'), 'listening'));
  const { port } = server.address();
  await once(net.createServer().listen(port, '127.0.0.1'), 'error');

  const client = storage.run('connect', () => net.connect(port, '127.0.0.1'));
  watch('client', client, ['connect', 'ready', ...events]);
  await once(client, 'connect');
  const write = (size) => new Promise((done) => client.write(Buffer.alloc(size), () => done(note(size)())));
  await storage.run('small write', write, 1);
  await storage.run('large write', write, 2 ** 25);
  await storage.run('end', () => once(client.end(), 'close'));

  const victim = storage.run('second connect', () => new net.Socket().connect(port, '127.0.0.1'));
  watch('victim', victim, ['error', 'close']);
  const [[peer]] = await Promise.all([once(server, 'connection'), once(victim, 'connect')]);
  storage.run('reset', () => peer.resetAndDestroy());
  await new Promise((done) => victim.on('close', done));
  await storage.run('close', () => once(server.close(), 'close'));
  await until(() => entries.length === 2);

  const timed = entries.map(({ name, detail }) => [name, detail.host, detail.port === port]);
  return { transport: client.transport, contexts, published, timed };
}

describe.each([
  ['the plain import', 'sdp-net', []],
  ['the preload', 'node:net', ['--import', 'sdp-net/register']],
])('with %s', (_, name, nodeArgs) => {
  test('contexts, diagnostics channels and performance entries are those of node:net', async () => {
    const env = { SDP_TRANSPORTS: 'shm' };
    const [expected, actual] = await Promise.all([
      local.node(trace, { args: ['node:net'] }).result(),
      local.node(trace, { args: [name], nodeArgs, env }).result(),
    ]);
    expect(expected.contexts['client data']).toEqual(['connect']);
    expect(expected.published).toContain('net.client.socket socket');
    expect(actual).toEqual({ ...expected, transport: 'shm' });
  });
});
