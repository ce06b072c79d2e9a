import { expect, test } from 'vitest';
import { pair, pattern, readPattern } from '../support/index.mjs';

const TOTAL = 24_000_000;

const inPieces = (sizeOf, encode) => (socket) => {
  for (let at = 0, i = 0; at < TOTAL; i++) {
    const piece = pattern(Math.min(sizeOf(i), TOTAL - at), at);
    socket.write(...encode(piece));
    at += piece.length;
  }
};

const writers = {
  'small buffers': inPieces(
    () => 500,
    (piece) => [piece],
  ),
  'small strings': inPieces(
    () => 500,
    (piece) => [piece.toString('latin1'), 'latin1'],
  ),
  'small and large buffers': inPieces(
    (i) => (i % 50 ? 300 : 20_000),
    (piece) => [piece],
  ),
};

test.each(Object.keys(writers))('corked %s wait for a stalled reader, and all arrive', async (name) => {
  const { client, peer } = await pair({ server: { pauseOnConnect: true } });
  client.cork();
  writers[name](client);
  client.uncork();
  expect([client.writableLength, client.sdpInfo().unsentBytes]).toEqual([TOTAL, 0]);
  client.end();
  expect(await readPattern(peer)).toBe(TOTAL);
});
