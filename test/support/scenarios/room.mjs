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

/** The writer exits as soon as no more is accepted, and the reader reads only after that. */
export async function exitAheadOfReader(setting) {
  // These are for RDMA, where a write that the peer pulls is accepted only once the peer has it.
  const env = { SDP_EXIT_LINGER: '100000', SDP_ZERO_COPY_THRESHOLD: '0' };
  const { server, client } = await connectedEnds({ ...setting, env });
  const accepted = await server.run(
    async ({ kept, pattern, until }, size) => {
      const write = (at) => new Promise((done) => kept.socket.write(pattern(size, at), done));
      await write(0);
      await until(() => kept.socket.sdpInfo().unsentBytes === 0);
      await write(size);
      setImmediate(process.exit);
      return 2 * size;
    },
    2 * MiB + 300_000,
  );
  expect(await server.exit()).toMatchObject({ status: 0 });
  expect(await client.run(({ kept, readPattern }) => readPattern(kept.socket))).toBe(accepted);
}
