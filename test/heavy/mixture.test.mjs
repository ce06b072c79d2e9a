import { expect, test } from 'vitest';
import { drive } from '../support/index.mjs';

/** Gives a process `kept.add(socket)`, for a game in which it writes, reads, stalls and sometimes aborts, by a seed. */
function learnToPlay({ kept, seeded, pattern, patternChecker, closed, sleep }, seed) {
  const random = seeded(seed);
  const source = pattern(4 << 20);
  kept.games = [];
  kept.add = (socket) => {
    const check = patternChecker();
    const total = random.pick([0, 100, 30_000, 600_000, 4 << 20]);
    const largest = random.pick([200, 5000, 100_000, 2 << 20]);
    const abort = random(6) === 0 && random.pick(['destroy', 'resetAndDestroy']);
    const { localPort, remotePort } = socket;
    let ended = false;
    let sent = 0;
    const closing = closed(socket);
    socket.on('end', () => {
      ended = true;
    });
    kept.games.push(async () => {
      socket.on('data', (chunk) => {
        check(chunk);
        if (random(20) === 0) setTimeout(() => socket.resume(), random(10), socket.pause());
      });
      for (let writes = 0; sent < total && writes < 2000 && socket.writable; writes++) {
        const chunk = source.subarray(sent, Math.min(total, sent + 1 + random(largest)));
        sent += chunk.length;
        const written = new Promise((resolve) => socket.write(chunk, resolve));
        if (abort && random(10) === 0) break;
        if (socket.writableNeedDrain) await written;
        else if (random(200) === 0) await sleep(1);
      }
      if (abort && !socket.destroyed) socket[abort]();
      else socket.end();
      const error = await closing;
      return { localPort, remotePort, sent, received: check.bytes, ended, error, aborted: Boolean(abort) };
    });
  };
}

test.each([
  ['the default limits', {}],
  [
    'few slots and little memory',
    { SDP_MAX_LARGE_SOCKETS: 3, SDP_MEMORY_LIMIT: 8 << 20, SDP_RECV_WINDOW: 3000 },
  ],
])('a seeded mixture of streams, stalls and aborts loses nothing under %s', async (_, limits) => {
  const both = [1, 2].map(() => drive({ env: { SDP_TRANSPORTS: 'shm', ...limits } }));
  const [server, client] = both;
  await Promise.all(
    both.map((end, index) => end.run(learnToPlay, Number(process.env.SEED ?? 1) * 2 + index)),
  );
  const port = await server.run(({ serve, kept }) => serve(kept.add, { allowHalfOpen: true }));
  // All are made first, since a reset that comes early enough fails the connect, as on TCP.
  for (let count = 1; count <= 300; count++) {
    await client.run(async ({ connect, kept }, options) => kept.add(await connect(options)), {
      host: '127.0.0.1',
      port,
      allowHalfOpen: true,
    });
  }
  await server.run(({ kept, until }) => until(() => kept.games.length === 300));
  const playAll = async ({ kept }) => {
    const results = [];
    const lane = async () => {
      while (kept.games.length > 0) results.push(await kept.games.shift()());
    };
    await Promise.all(Array.from({ length: 25 }, lane));
    return results;
  };
  const [servers, clients] = await Promise.all(both.map((end) => end.run(playAll)));

  for (const one of clients) {
    const other = servers.find(({ remotePort }) => remotePort === one.localPort);
    for (const [reader, writer] of [
      [one, other],
      [other, one],
    ]) {
      const both = JSON.stringify({ reader, writer });
      if (!reader.aborted && !writer.aborted)
        expect(reader, both).toMatchObject({ ended: true, error: null });
      // destroy() drops what the stream itself still held, and then ends in good order, as on TCP.
      if (reader.ended && !writer.aborted) expect(reader.received, both).toBe(writer.sent);
      expect([null, 'ECONNRESET', 'EPIPE'], both).toContain(reader.error);
    }
  }
  for (const end of both) {
    const stats = await end.run(({ net, until }) =>
      until(() => net.stats().connections + net.stats().bufferBytes === 0 && net.stats()),
    );
    expect(stats).toMatchObject({ largeSockets: 0, protocolErrors: 0 });
    expect(stats.resizesGranted).toBeGreaterThan(0);
  }
});
