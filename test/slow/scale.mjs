// Ten times the usual size: `npx vitest run --mode slow --project slow-local`.
import { expect, test } from 'vitest';
import { program, underLibrary } from '../library/support.mjs';
import { drive, local } from '../support/index.mjs';

const host = '127.0.0.1';

async function startServer() {
  const server = drive();
  const port = await server.run(({ serve, kept }) => {
    kept.sockets = [];
    return serve(
      (socket) => kept.sockets.push(socket.on('error', () => {}).pipe(socket)),
      {},
      { port: 0, backlog: 4096 },
    );
  });
  return { server, port };
}

const spent = ({ liveBytes, cpuMilliseconds }) => ({ cpu: cpuMilliseconds(), bytes: liveBytes() });

/** Runs `load(port)`, and gives what that has cost a new server, which must then give all of it back. */
async function costOf(count, load) {
  const { server, port } = await startServer();
  const before = await server.run(spent);
  const end = await load(port);
  const after = await server.run(spent);
  expect(
    await server.run(({ kept }) => kept.sockets.filter(({ transport }) => transport === 'shm').length),
  ).toBe(count);
  await end();
  const left = await server.run(({ held, until }) =>
    until(() => held().connections + held().mappings + held().bufferBytes === 0 && held()),
  );
  expect(left.descriptors).toBeLessThan(50);
  return { cpu: after.cpu - before.cpu, bytes: after.bytes - before.bytes };
}

async function expectInProportion(count, loadOf) {
  const [usual, tenfold] = [await costOf(count / 10, loadOf(count / 10)), await costOf(count, loadOf(count))];
  console.log(count, { usual, tenfold });
  expect(tenfold.bytes / usual.bytes).toBeLessThan(12);
  // Growth with the square would give a hundred.
  expect(tenfold.cpu / usual.cpu).toBeLessThan(25);
}

const holdConnections = (count) => async (port) => {
  const client = drive();
  const intact = await client.run(
    async ({ connect, once, pattern }, options, count) => {
      const sockets = [];
      while (sockets.length < count)
        sockets.push(...(await Promise.all(Array.from({ length: 100 }, () => connect(options)))));
      const ask = async (socket, index) => {
        socket.write(pattern(500, index));
        return pattern(500, index).equals((await once(socket, 'data'))[0]);
      };
      let intact = 0;
      for (let round = 0; round < 5; round++)
        intact += (await Promise.all(sockets.map(ask))).filter(Boolean).length;
      return intact;
    },
    { host, port, sdp: { fallbackDelay: 20_000 } },
    count,
  );
  expect(intact).toBe(5 * count);
  return () => client.kill('SIGKILL');
};

// A process may have a hard limit of 20,000 descriptors, so two servers hold half each.
test('20,000 connections', async () => {
  const other = await startServer();
  await holdConnections(10_000)(other.port);
  await expectInProportion(10_000, holdConnections);
  expect(await other.server.run(({ net }) => net.stats().connections)).toBe(10_000);
});

test('300 client processes', () =>
  expectInProportion(300, (count) => async (port) => {
    const clients = Array.from({ length: count }, () =>
      local.spawn([program('echo'), port, 1000], underLibrary()),
    );
    for (const client of clients) await client.printed(/finished/);
    return () => clients.map((client) => client.end());
  }));
