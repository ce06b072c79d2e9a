// What keeps a process alive, and what a throw leaves behind.
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { onEachTransport } from './transports.mjs';

// An unreferenced timer goes on firing only if something else holds the loop. Otherwise 'beforeExit' comes first.
async function probeLoop({ net, require }) {
  const { once } = require('node:events');
  const held = {};
  const probe = async (name) => {
    process.removeAllListeners('beforeExit');
    held[name] = await new Promise((resolve) => {
      let turns = 0;
      const timer = setInterval(() => ++turns === 10 && resolve(true), 10).unref();
      process.once('beforeExit', () => setImmediate(resolve, false) && clearTimeout(timer));
    });
  };
  const server = net.createServer({ pauseOnConnect: true, allowHalfOpen: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await probe('a server');
  server.unref();
  await probe('an unreferenced server');

  const client = net.connect({ port: server.address().port, host: '127.0.0.1', allowHalfOpen: true }).unref();
  server.ref();
  const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
  server.close();
  await probe('a socket unreferenced while connecting, and one that is not reading');
  client.ref();
  await probe('a reading socket');
  client.unref().write(Buffer.alloc(2 ** 25));
  await probe('a stalled write of an unreferenced socket');
  client.end();
  await once(peer.resume(), 'end');
  await probe('a socket that has read to the end');
  client.ref().destroy();
  await probe('a destroyed socket');
  return { held, transport: peer.transport };
}

async function throwInHandlers({ net, require }) {
  const { once } = require('node:events');
  const { pattern, patternChecker } = require('./test/support/data.cjs');
  const { until } = require('./test/support/wait.cjs');
  const caught = new Set();
  process.on('uncaughtException', (error) => caught.add(error.message));
  const fail = (message) => () => {
    throw new Error(message);
  };
  const checks = [];
  const server = net.createServer((socket) => {
    socket.on('data', checks[checks.push(patternChecker()) - 1]);
    if (checks.length > 1) return;
    socket.on('data', fail('data'));
    fail('connection')();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const clients = [1, 2, 3].map(() => net.connect(server.address().port, '127.0.0.1'));
  clients[1].on('close', fail('close'));
  for (const client of clients) {
    for (let at = 0; at < 1e6; at += 1e4) client.write(pattern(1e4, at));
    client.end();
  }
  await until(() => clients.every((client) => client.closed) && caught.has('close'));
  server.close();
  return { caught: [...caught].sort(), bytes: checks.map((check) => check.bytes), on: clients[0].transport };
}

onEachTransport((transport) => {
  const env = { SDP_TRANSPORTS: transport };

  test('the loop is held by what holds it on TCP', async () => {
    expect(await local.node(probeLoop, { env }).result()).toEqual({
      transport,
      held: {
        'a server': true,
        'an unreferenced server': false,
        'a socket unreferenced while connecting, and one that is not reading': false,
        'a reading socket': true,
        'a stalled write of an unreferenced socket': true,
        'a socket that has read to the end': false,
        'a destroyed socket': false,
      },
    });
  });

  test("a throw in one socket's handlers loses nothing, on it or on others", async () => {
    expect(await local.node(throwInHandlers, { env }).result()).toEqual({
      caught: ['close', 'connection', 'data'],
      bytes: [1e6, 1e6, 1e6],
      on: transport,
    });
  });
});
