// A socket that is sent to another process returns to TCP, and joins again if that process has sdp-net.
import { once } from 'node:events';
import plain from 'node:net';
import { expect, test } from 'vitest';
import { connect, owned, readAll } from '../support/index.mjs';
import { preloaded, scratchFile } from './support.mjs';

// At the client's word it answers with what it sees of the socket.
const ANSWER = `(socket) => {
  const changes = [];
  socket.on('transportchange', ({ to }) => changes.push(to));
  socket.once('data', () => {
    const isPlain = Object.getPrototypeOf(socket) === require('node:net').Socket.prototype;
    socket.end(JSON.stringify({ transport: socket.transport, changes, isPlain }));
  });
}`;
const taker = scratchFile(
  'taker.cjs',
  `process.on('message', (_, socket) => (${ANSWER})(socket));
  process.on('disconnect', () => process.exit());`,
);

async function balance({ net, require, send, receive }, taker, execArgv) {
  const child = require('node:child_process').fork(taker, { execArgv });
  const server = net.createServer({ pauseOnConnect: true }, (socket) => {
    const pass = () => child.send('yours', socket);
    // A client on SDP says when, so that it sees every change.
    if (socket.transport === 'shm') socket.once('data', pass).resume();
    else pass();
  });
  server.listen(0, '127.0.0.1', () => send(server.address().port));
  await receive();
  await require('./test/support/wait.cjs').until(() => net.connections().length === 0);
  send('forgotten');
}

async function changesWhenPassed(socket) {
  const changes = [];
  socket.on('transportchange', ({ to }) => changes.push([to, socket.fallbackReason?.code]));
  socket.write('pass it on');
  while (changes.at(-1)?.[0] !== 'shm') await once(socket, 'transportchange');
  return changes;
}

const THERE_AND_BACK = [
  ['tcp', 'SDP_PASSED_ON'],
  ['shm', undefined],
];

test.for([
  ['--require sdp-net/register', true],
  ['--import sdp-net/register', true],
  ['--require sdp-net', false],
])('a child that has %s joins again', async ([flags, isPlain]) => {
  const balancer = preloaded(balance, { args: [taker, flags.split(' ')] });
  const socket = await connect(await balancer.next());
  expect(await changesWhenPassed(socket)).toEqual(THERE_AND_BACK);
  socket.write('?');
  expect(JSON.parse(await readAll(socket))).toMatchObject({ transport: 'shm', isPlain });
  balancer.send();
  expect(await balancer.next()).toBe('forgotten');
});

test('the plain import leaves alone a socket that was never on SDP, and the sender forgets it', async () => {
  const balancer = preloaded(balance, { args: [taker, ['--require', 'sdp-net']] });
  const socket = owned(plain.connect(await balancer.next(), '127.0.0.1'));
  socket.write('?');
  expect(JSON.parse(await readAll(socket))).toEqual({ changes: [], isPlain: true });
  balancer.send();
  expect(await balancer.next()).toBe('forgotten');
});

test("a parent joins again on its child's socket", async () => {
  const giver = scratchFile(
    'giver.cjs',
    `const server = require('node:net').createServer((socket) => socket.once('data', () => process.send('yours', socket)));
    server.listen(0, '127.0.0.1', () => process.send(server.address().port));
    process.on('disconnect', () => process.exit());`,
  );
  function take({ require, send }, giver, answer) {
    require('node:child_process')
      .fork(giver)
      .on('message', (port, socket) =>
        socket ? new Function('require', `return ${answer}`)(require)(socket) : send(port),
      );
  }
  const socket = await connect(await preloaded(take, { args: [giver, ANSWER] }).next());
  expect(await changesWhenPassed(socket)).toEqual(THERE_AND_BACK);
  socket.write('?');
  expect(JSON.parse(await readAll(socket))).toEqual({ transport: 'shm', changes: ['shm'], isPlain: true });
});
