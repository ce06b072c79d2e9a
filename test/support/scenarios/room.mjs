// How far a writer gets ahead of a reader that is not reading, with default options.
import { expect } from 'vitest';
import { connectedEnds } from './ends.mjs';

const MiB = 1024 * 1024;

/** Each end writes before either reads, as loopback TCP has room for. */
export async function writeBeforeRead(setting) {
  const both = Object.values(await connectedEnds(setting));
  const onBoth = (fn) => Promise.all(both.map((end) => end.run(fn, 4 * MiB)));
  await onBoth(({ kept, pattern }, bytes) => new Promise((done) => kept.socket.end(pattern(bytes), done)));
  expect(await onBoth(({ kept, readPattern }) => readPattern(kept.socket))).toEqual([4 * MiB, 4 * MiB]);
}
