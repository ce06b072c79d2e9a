// The preload loads most of itself at a program's first socket.
import { expect, test } from 'vitest';
import { copyOfPackage, local } from '../support/index.mjs';
import { ON_SHM } from './support.mjs';

/** Tells how both ends of a busy connection see it. */
async function echoUntilJoined(net, rounds) {
  const { once } = require('node:events');
  const server = net.createServer((socket) => socket.pipe(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = net.connect(server.address().port, '127.0.0.1');
  const [peer] = await once(server, 'connection');
  let text;
  for (
    let round = 0;
    round < rounds && (!text || socket.transport !== 'shm' || peer.transport !== 'shm');
    round++
  ) {
    socket.write('hello');
    text = String(await once(socket, 'data'));
  }
  const ends = [socket, peer];
  const reasons = ends.map((end) => end.fallbackReason?.code ?? null);
  console.log(JSON.stringify({ text, transports: ends.map((end) => end.transport), reasons }));
  socket.end();
  server.close();
}

function run(root, before, rounds) {
  const program = `if (Object.keys(require.cache).length > 1) process.exit(1);
    ${before}; (${echoUntilJoined})(net, ${rounds})`;
  const command = [process.execPath, '--require', `${root}/dist/register.js`, '-e', program];
  // With a variable of sdp-net's, it would load at once.
  return local.spawn(['env', '-i', ...command]).exit();
}

test('a method that was wrapped before then still leads to shared memory', async () => {
  const wrap = `const { connect } = net.Socket.prototype;
    net.Socket.prototype.connect = function (...args) { console.log(1); return connect.apply(this, args); }`;
  expect(await run(copyOfPackage(), wrap, 100_000)).toMatchObject({ status: 0, messages: [1, ON_SHM] });
});

test('a program whose copy has been removed by then runs on TCP', async () => {
  const root = copyOfPackage();
  const onTcp = { text: 'hello', transports: [null, null], reasons: [null, null] };
  expect(await run(root, `fs.rmSync('${root}/dist', { recursive: true })`, 1)).toMatchObject({
    status: 0,
    messages: [onTcp],
  });
});
