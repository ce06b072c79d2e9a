// The `sdp` option holds wherever Node's own classes take options, and whatever the program does to its listeners.
import { describe, expect, test } from 'vitest';
import { certificate, preloaded } from './support.mjs';

const { pem } = certificate();

describe.each([
  ['first', ['--import', 'sdp-net/register']],
  ['after the protocols', ['-r', 'http2', '-r', 'https', '-r', 'sdp-net/register']],
])('loaded %s', (_, nodeArgs) => {
  test('each kind of server listens on the transports that it was given, and refuses a bad option', async () => {
    async function makeAll({ require }, pem) {
      const { once } = require('node:events');
      const makers = { http2Secure: (await import('node:http2')).createSecureServer };
      for (const name of ['net', 'http', 'https', 'tls', 'http2']) {
        const { createServer, Server } = await import(name);
        makers[name] = createServer;
        if (!Server) continue;
        makers[`new ${name}`] = (options) => new Server(options);
        makers[`${name} without new`] = (options) => Server(options);
        makers[`subclass of ${name}`] = (options) => new (class extends Server {})(options);
      }
      const seen = {};
      for (const [name, make] of Object.entries(makers)) {
        seen[name] = [];
        for (const sdp of [{ transports: ['tcp'] }, { transports: ['shm'] }, undefined]) {
          const server = make({ key: pem, cert: pem, sdp });
          await once(server.listen(0, '127.0.0.1'), 'listening');
          seen[name].push(String(server.transports));
          server.close();
        }
        try {
          make({ sdp: { transport: 'tcp' } });
        } catch (error) {
          seen[name].push(error.code);
        }
      }
      return seen;
    }
    const seen = await preloaded(makeAll, {
      args: [pem],
      nodeArgs,
      env: { SDP_TRANSPORTS: 'shm,tcp' },
    }).result();
    expect(Object.keys(seen)).toHaveLength(18);
    for (const [name, outcomes] of Object.entries(seen)) {
      expect([name, outcomes]).toEqual([name, ['tcp', 'shm', 'shm,tcp', 'ERR_INVALID_ARG_VALUE']]);
    }
  });
});

test("the classes are still those of Node's own objects", async () => {
  function compare({ require }) {
    const [net, http, tls] = ['net', 'http', 'tls'].map(require);
    return [
      net.createServer().constructor === net.Server,
      http.createServer().constructor === http.Server,
      http.createServer() instanceof net.Server,
      tls.createServer() instanceof net.Server,
      !(net.createServer() instanceof http.Server),
      net.Server.name === 'Server',
    ];
  }
  expect(await preloaded(compare).result()).toEqual(Array(6).fill(true));
});

test.each(['node:net', 'sdp-net'])(
  'a Socket of %s keeps to its transports with its listeners removed',
  async (name) => {
    async function reconnect({ require }, name) {
      const { once } = require('node:events');
      const net = require(name);
      const listen = async (transports) => {
        const server = net.createServer({ sdp: { transports } }, (socket) => socket.end()).unref();
        await once(server.listen(0, '127.0.0.1'), 'listening');
        return server.address().port;
      };
      const [both, onlyTcp] = [await listen(['shm', 'tcp']), await listen(['tcp'])];
      const addresses = ['127.0.0.2', '127.0.0.1'].map((address) => ({ address, family: 4 }));
      const lookup = (_name, _options, done) => setImmediate(done, null, addresses);
      const seen = [];
      for (const transport of ['shm', 'tcp']) {
        const socket = new net.Socket({ sdp: { transports: [transport] } });
        for (const port of [both, onlyTcp, both]) {
          socket.connect({ port, host: 'two.test', lookup, autoSelectFamily: true });
          seen.push(...socket.eventNames().filter((event) => !['end', 'connect'].includes(event)));
          socket.removeAllListeners();
          socket.on('connect', () => seen.push(socket.transport) && socket.destroy());
          socket.on('error', (error) => seen.push(error.fallbackReason.code));
          await new Promise((resolve) => socket.on('close', resolve));
          socket.removeAllListeners();
        }
      }
      return seen;
    }
    expect(await preloaded(reconnect, { args: [name] }).result()).toEqual([
      'shm',
      'SDP_NO_LISTENER',
      'shm',
      'tcp',
      'tcp',
      'tcp',
    ]);
  },
);
