// A writer gets at least as far ahead of its reader as on TCP. A writer with less room would wait here for ever.
import { once } from 'node:events';
import tcp from 'node:net';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { drive, listen, owned, pattern, readPattern, writePattern } from '../support/index.mjs';
import { fill, PATIENT, PATIENT_OPTIONS } from './transports.mjs';

/** What plain TCP takes in writes of `piece` bytes. It varies a little from one connection to the next. */
async function roomOnTcp(piece) {
  const { port } = await listen(tcp.createServer({ pauseOnConnect: true }));
  const client = owned(tcp.connect(port, '127.0.0.1'));
  await once(client, 'connect');
  return Math.floor(0.95 * (await fill(client, pattern(piece))));
}

async function connections(count) {
  const reader = drive({ env: PATIENT });
  const port = await reader.run(({ serve, kept }) => {
    kept.sockets = [];
    return serve((socket) => kept.sockets.push(socket), { pauseOnConnect: true, allowHalfOpen: true });
  });
  const options = { host: '127.0.0.1', port, ...PATIENT_OPTIONS };
  const clients = Array.from({ length: count }, () => owned(net.connect(options)).pause());
  await Promise.all(clients.map((client) => once(client, 'connect')));
  await reader.run(({ until, kept }, count) => until(() => kept.sockets.length === count), count);
  return { reader, clients };
}

const readEach = ({ readPattern, kept }) =>
  Promise.all(kept.sockets.map(async (socket) => [socket.transport, await readPattern(socket)]));

test.each([
  ['paused', 1, 500],
  ['paused', 20, 65_536],
  ['stopped', 1, 500],
  ['stopped', 20, 65_536],
])('ahead of a %s reader, on %i streams, in writes of %i bytes', async (state, count, piece) => {
  const [room, { reader, clients }] = await Promise.all([roomOnTcp(piece), connections(count)]);
  if (state === 'stopped') await reader.freeze();
  const { bytesSent } = net.stats();
  await Promise.all(clients.map((client) => writePattern(client, room, piece)));
  for (const client of clients) client.end();
  if (piece < 1000) expect(net.stats().bytesSent).toBeGreaterThan(bytesSent);
  reader.thaw();
  expect(await reader.run(readEach)).toEqual(Array(count).fill(['shm', room]));
});

test('both ends may write that much before either reads', async () => {
  const [room, { reader, clients }] = await Promise.all([roomOnTcp(65_536), connections(1)]);
  await Promise.all([
    writePattern(clients[0], room).then(() => clients[0].end()),
    reader.run(async ({ writePattern, kept }, room) => {
      await writePattern(kept.sockets[0], room);
      kept.sockets[0].end();
    }, room),
  ]);
  expect(await Promise.all([readPattern(clients[0]), reader.run(readEach)])).toEqual([room, [['shm', room]]]);
});

test('it has that room again when a reader stalls in the middle of a fast stream', async () => {
  const [room, { reader, clients }] = await Promise.all([roomOnTcp(65_536), connections(1)]);
  // A whole number of the pattern's periods, so that the rest goes on from its start.
  const start = 500 * 65_521;
  const { bytesSent } = net.stats();
  const readAndStall = async ({ until, kept: { sockets } }, size) => {
    await until(() => sockets[0].resume().bytesRead === size);
    sockets[0].pause();
  };
  await Promise.all([writePattern(clients[0], start), reader.run(readAndStall, start)]);
  await reader.freeze();
  await writePattern(clients[0], room);
  expect(net.stats().bytesSent).toBeGreaterThan(bytesSent);
  clients[0].end();
  reader.thaw();
  expect(await reader.run(readEach)).toEqual([['shm', room]]);
});
