// Memory and descriptors go to the streams that use them, and back to the program when it needs them.
import { expect, test } from 'vitest';
import {
  drive,
  echoProcess,
  host,
  LINK,
  MiB,
  outcomeOf,
  patient,
  SMALL_RING,
  statsOf,
  times,
} from './common.mjs';

/** Makes checked round trips on a socket of outcomeOf(), until it has that transport. */
async function talkUntil({ kept, once, pattern }, index, transport) {
  const socket = kept.sockets.at(index);
  for (const end = Date.now() + 20_000; socket.transport !== transport && Date.now() < end; ) {
    const bytes = pattern(100, socket.bytesWritten);
    socket.write(bytes);
    if (!bytes.equals((await once(socket, 'data'))[0])) throw new Error('a wrong echo');
  }
  return kept.sockets.map((each) => each.fallbackReason?.code ?? each.transport);
}

test.for(['client', 'server'])('at a %s with room for one stream, the busy one gets it', async (end) => {
  const env = (side) => (side === end ? { SDP_MEMORY_LIMIT: LINK + SMALL_RING } : {});
  const client = drive({ env: env('client') });
  const { port } = await echoProcess({ env: env('server') });
  const dial = () => client.run(outcomeOf, { host, port, sdp: patient });
  expect([await dial(), await dial()]).toEqual(['shm', 'SDP_MEMORY_LIMIT']);
  expect(await client.run(talkUntil, 1, 'shm')).toEqual(['SDP_GAVE_WAY', 'shm']);
  expect(await client.run(talkUntil, 0, 'shm')).toEqual(['shm', 'SDP_GAVE_WAY']);
});

test('idle links give their descriptors to a busy stream', async () => {
  const client = drive({ under: ['prlimit', '--nofile=160'] });
  const outcomes = [];
  while (outcomes.length < 8 && outcomes.at(-1) !== 'SDP_OUT_OF_FILES') {
    const { port } = await echoProcess();
    outcomes.push(await client.run(outcomeOf, { host, port, sdp: patient }));
  }
  expect([...new Set(outcomes)]).toEqual(['shm', 'SDP_OUT_OF_FILES']);
  expect([...new Set(await client.run(talkUntil, -1, 'shm'))]).toEqual(['SDP_GAVE_WAY', 'shm']);
});

test('a stream in full flow gives way with no byte lost, as its program nears a limit on memory', async () => {
  const { port } = await echoProcess();
  const client = drive();
  const size = await client.run(
    ({ require }) => Number(require('node:fs').readFileSync('/proc/self/statm', 'utf8').split(' ')[0]) * 4096,
  );
  const seen = await client.run(
    async ({ connect, require, held, until, pattern, patternChecker }, options, limit) => {
      const fs = require('node:fs');
      const setLimit = (bytes) =>
        require('node:child_process').execFileSync('prlimit', [`--pid=${process.pid}`, `--as=${bytes}:`]);
      setLimit(limit);
      const check = patternChecker();
      const buffer = Buffer.alloc(65_536);
      const socket = await connect({
        ...options,
        onread: { buffer, callback: (count) => check(buffer.subarray(0, count)) },
      });
      const transports = [socket.transport];
      const source = pattern(2 * 65_521);
      const write = () => socket.writable && socket.write(source, () => setImmediate(write));
      write();
      await until(() => check.bytes > 20e6);
      setLimit(Number(fs.readFileSync('/proc/self/statm', 'utf8').split(' ')[0]) * 4096 + 16e6);
      await until(() => socket.transport === 'tcp' && held().mappings === 0);
      setLimit('unlimited');
      transports.push(socket.fallbackReason.code);
      await until(() => socket.transport === 'shm');
      await until(() => socket.end().closed);
      return { transports, lost: socket.bytesWritten - check.bytes };
    },
    { host, port, sdp: patient },
    size + 4096 * MiB,
  );
  expect(seen).toEqual({ transports: ['shm', 'SDP_GAVE_WAY'], lost: 0 });
});

test("one peer's connections leave room for another's", async () => {
  const { server, port } = await echoProcess({ env: { SDP_MEMORY_LIMIT: 10 * MiB } });
  const [greedy, other] = times(2, () => drive());
  const options = { host, port, sdp: patient };
  const outcomes = await greedy.run(async ({ connect }, options) => {
    const sockets = [];
    while (sockets.length < 800 && !sockets.at(-1)?.fallbackReason) sockets.push(await connect(options));
    return sockets.map((socket) => socket.fallbackReason?.code ?? socket.transport);
  }, options);
  expect([...new Set(outcomes)]).toEqual(['shm', 'SDP_MEMORY_LIMIT']);
  expect((await statsOf(server)).bufferBytes).toBeLessThan(8 * MiB);
  expect(await other.run(outcomeOf, options)).toBe('shm');
});
