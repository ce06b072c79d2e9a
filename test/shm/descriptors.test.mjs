// A process that is short of descriptors keeps them for its program.
import { expect, test } from 'vitest';
import {
  connect,
  drive,
  echoed,
  echoProcess,
  host,
  outcomeOf,
  outcomesAt,
  patient,
  statsOf,
  until,
} from './common.mjs';

const under = ['prlimit', '--nofile=256'];
const useUp = ({ kept, require }, spare) => {
  const fs = require('node:fs');
  kept.release?.();
  const taken = [];
  try {
    for (let i = 0; i < 256; i++) taken.push(fs.openSync('/dev/null'));
  } catch {}
  kept.release = (count = taken.length) => taken.splice(taken.length - count).map((fd) => fs.closeSync(fd));
  kept.release(spare);
};
const release = ({ kept }) => kept.release();

test('a client near its limit gives SDP_OUT_OF_FILES, and recovers', async () => {
  const client = drive({ under });
  const { port } = await echoProcess();
  await client.run(useUp, 20);
  expect(await client.run(outcomeOf, { host, port, sdp: patient })).toBe('SDP_OUT_OF_FILES');
  await client.run(release);
  expect(await client.run(outcomeOf, { host, port, sdp: patient })).toBe('shm');
});

test('a server near its limit gives its clients SDP_SERVER_OUT_OF_FILES, and recovers', async () => {
  const { server, port } = await echoProcess({ under });
  await server.run(useUp, 20);
  const socket = await connect(port, { sdp: patient }, 'tcp');
  expect([await echoed(socket, 'x'), socket.fallbackReason.code]).toEqual(['x', 'SDP_SERVER_OUT_OF_FILES']);
  await server.run(release);
  await connect(port, { sdp: patient });
  expect(await outcomesAt(server, 2)).toEqual(['SDP_OUT_OF_FILES', 'shm']);
});

test('a server with one descriptor left serves over TCP, does not spin, and gives up its links', async () => {
  const newcomer = drive();
  const { server, port } = await echoProcess({ under });
  const joined = await connect(port, { sdp: patient });
  await echoed(joined, 'x');
  await server.run(useUp, 1);
  // It can say why only if the link has gone by then.
  expect(await newcomer.run(outcomeOf, { host, port })).toMatch(/^SDP_(TIMEOUT|SERVER_OUT_OF_FILES)$/);
  const cpu = await server.run(async ({ cpuMilliseconds, sleep }) => {
    const before = cpuMilliseconds();
    await sleep(300);
    return cpuMilliseconds() - before;
  });
  expect(cpu).toBeLessThan(50);
  await until(() => joined.fallbackReason);
  expect([await echoed(joined, 'y'), joined.fallbackReason.code]).toEqual(['y', 'SDP_GAVE_WAY']);
  await server.run(release);
  // The pauses between a stream's tries are counted in calls.
  await until(async () => {
    for (let round = 0; round < 200; round++) expect(await echoed(joined, 'z')).toBe('z');
    return joined.transport === 'shm';
  });
  expect(await newcomer.run(outcomeOf, { host, port, sdp: patient })).toBe('shm');
});

test('offers to a stopped server take at most an eighth of the limit', async () => {
  const client = drive({ under });
  const { server, port } = await echoProcess();
  await server.freeze();
  const { codes, extra } = await client.run(
    async ({ connect, held }, options) => {
      const before = held().descriptors;
      const sockets = await Promise.all(Array.from({ length: 100 }, () => connect(options)));
      const codes = [...new Set(sockets.map(({ fallbackReason }) => fallbackReason.code))];
      return { codes, extra: held().descriptors - before - 100 };
    },
    { host, port },
  );
  expect(codes).toEqual(['SDP_TIMEOUT', 'SDP_OUT_OF_FILES']);
  expect(extra).toBeLessThanOrEqual(256 / 8);
});

test.each([0, 1, 2, 3, 4, 6, 8])(
  'a first client with %i to spare connects if plain Node would',
  async (spare) => {
    const client = drive({ under });
    const { port } = await echoProcess();
    await statsOf(client);
    await client.run(useUp, spare);
    const attempt = ({ connect }, options) =>
      connect(options).then(
        (socket) => socket.fallbackReason?.code ?? socket.transport,
        (error) => error.code,
      );
    expect(await client.run(attempt, { host, port, sdp: patient })).toBe(
      spare ? 'SDP_OUT_OF_FILES' : 'EMFILE',
    );
    await client.run(release);
    expect(await client.run(attempt, { host, port, sdp: patient })).toBe('shm');
  },
);

test('at any point of listening, a server gets TCP or one clear error, and takes up shm later', async () => {
  const server = drive({ under });
  await server.run(({ net, kept }) => {
    kept.servers = [];
    return net.stats();
  });
  const outcomes = [];
  for (let spare = 0; spare < 10 && !outcomes.at(-1)?.includes('shm'); spare++) {
    await server.run(useUp, spare);
    outcomes.push(
      await server.run(async ({ serve, kept }) => {
        try {
          await serve(undefined, { sdp: { transports: ['shm', 'tcp'] } });
        } catch (error) {
          return error.code;
        }
        kept.servers.push(kept.server);
        return kept.server.transports.join();
      }),
    );
  }
  expect([...new Set(outcomes)]).toEqual(['EMFILE', 'tcp', 'shm,tcp']);
  await server.run(release);
  await server.run(({ kept, until }) =>
    until(() => kept.servers.every(({ transports }) => transports.includes('shm'))),
  );
});
