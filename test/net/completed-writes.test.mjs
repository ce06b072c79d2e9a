// A write that has completed arrives, whatever becomes of its writer, and however late its reader is.
import { expect, test } from 'vitest';
import { drive, local, sleep } from '../support/index.mjs';
import { PATIENT } from './transports.mjs';

const STREAMS = 40;
const DEATHS = ['exit', 'SIGTERM', 'SIGKILL', ...(process.execve ? ['execve'] : [])];

/** Once told to, it writes to each stream until that has its share or is full, and dies in the same tick. */
async function writeAndDie({ net, require, send, receive }, port, count, death) {
  const { once } = require('node:events');
  const { pattern } = require('./test/support/data.cjs');
  const sockets = Array.from({ length: count }, () => net.connect(port, '127.0.0.1'));
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  send(sockets.map((socket) => socket.transport));
  await receive();
  const completed = sockets.map((socket, index) => {
    const share = index === 0 ? 2 ** 26 : [1, 700, 9000, 70_000, 600_000][index % 5];
    let bytes = 0;
    for (let piece = 100; bytes < share; piece = Math.min(piece * 2, 50_000)) {
      socket.write(pattern(piece, bytes));
      if (socket.writableLength > 0) break;
      bytes += piece;
    }
    return [socket.localPort, bytes + socket.writableLength - socket._handle.writeQueueSize];
  });
  send({ completed, stats: net.stats() });
  if (death === 'exit') process.exit();
  else if (death === 'execve') process.execve('/bin/sh', ['sh', '-c', 'exit 0']);
  else process.kill(process.pid, death);
  require('./test/support/block.cjs').blockFor(Infinity);
}

test.each(['late', 'stopped'])(`to a reader that is %s, after ${DEATHS.join(', ')}`, async (state) => {
  const reader = drive({ env: PATIENT });
  const port = await reader.run(({ serve, kept }) => {
    kept.sockets = [];
    return serve((socket) => kept.sockets.push(socket), { pauseOnConnect: true });
  });
  const writers = DEATHS.map((death) =>
    local.node(writeAndDie, { args: [port, STREAMS, death], env: PATIENT }),
  );
  for (const writer of writers) expect(await writer.next()).toEqual(Array(STREAMS).fill('shm'));
  await reader.run(
    ({ until, kept }, count) => until(() => kept.sockets.length === count),
    STREAMS * DEATHS.length,
  );
  if (state === 'stopped') await reader.freeze();

  const expected = {};
  for (const writer of writers) {
    writer.send();
    const { completed, stats } = await writer.next();
    expect(Math.min(stats.bytesSent, stats.overflowBytes)).toBeGreaterThanOrEqual(100 * STREAMS);
    for (const [from, bytes] of completed) expected[from] = ['shm', bytes];
    await writer.exit();
  }
  // An idle link closes after about three seconds, and idle buffers shrink.
  if (state === 'late') await sleep(4000);
  else reader.thaw();
  const read = await reader.run(({ readPattern, kept }) =>
    Promise.all(
      kept.sockets.map(async (each) => [each.remotePort, [each.transport, await readPattern(each)]]),
    ),
  );
  expect(Object.fromEntries(read)).toEqual(expected);
});
