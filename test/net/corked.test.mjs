import { expect, test } from 'vitest';
import { pair, pattern, readPattern } from '../support/index.mjs';
import { fill } from './transports.mjs';

const TOTAL = 24_000_000;
const stalled = () => pair({ server: { pauseOnConnect: true } });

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

test.each(Object.keys(writers))(
  'corked %s queue no more than plain writes do, and all arrive',
  async (name) => {
    const acceptedUncorked = await fill((await stalled()).client);
    expect(acceptedUncorked).toBeLessThan(TOTAL / 2);
    const { client, peer } = await stalled();
    client.cork();
    writers[name](client);
    client.uncork();
    let mostUnsent = client.sdpInfo().unsentBytes;
    expect(client.writableLength).toBe(TOTAL);
    peer.on('data', () => {
      mostUnsent = Math.max(mostUnsent, client.sdpInfo().unsentBytes);
    });
    client.end();
    expect(await readPattern(peer)).toBe(TOTAL);
    // One stage of small writes may go past the cap.
    expect(mostUnsent).toBeLessThanOrEqual(acceptedUncorked + 2 ** 17);
  },
);
