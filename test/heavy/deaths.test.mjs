import { describe, expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import * as deaths from '../support/scenarios/deaths.mjs';
import { connectedEnds, ends } from '../support/scenarios/ends.mjs';

const MiB = 2 ** 20;
const shm = { transport: 'shm', a: local, b: local };

describe.each(['server', 'client'])('the %s is killed', (victim) => {
  test('when idle', () => deaths.killedWhenIdle(shm, victim));
  test('in mid-write', () => deaths.killedWhileReceiving(shm, victim, 'write'));
  test('in mid-resize', () => deaths.killedWhileResizing(shm, victim));
});

const atRest = (end) =>
  end.run(({ held, until }) => until(() => held().connections + held().mappings + held().bufferBytes === 0));

test('a client without tcp is refused when the server is killed in mid-handshake', async () => {
  const { server, client, host } = ends(shm);
  const port = await server.run(({ serve }) => serve());
  await server.freeze();
  await client.run(
    async ({ net, kept, closed, sleep }, options) => {
      const socket = net.connect(options);
      kept.written = new Promise((resolve) => socket.write('early', (error) => resolve(Boolean(error))));
      kept.closed = closed(socket);
      await sleep(100);
    },
    { host, port },
  );
  server.kill('SIGKILL');
  expect(await client.run(({ kept }) => Promise.all([kept.closed, kept.written]))).toEqual([
    'ECONNREFUSED',
    true,
  ]);
  await atRest(client);
});

test('a server without tcp lets go of a client that is killed in mid-handshake', async () => {
  const { server, client, host } = ends(shm);
  const port = await server.run(({ serve }) => serve(undefined, { sdp: { cmAcceptTimeout: 31 } }));
  const holds = ({ kept, until }, wanted) => {
    const count = () => new Promise((resolve) => kept.server.getConnections((_, count) => resolve(count)));
    return until(async () => (await count()) === wanted);
  };
  await server.freeze();
  await client.run(({ net, sleep }, options) => net.connect(options) && sleep(200), { host, port });
  await client.freeze();
  server.thaw();
  await server.run(holds, 1);
  client.kill('SIGKILL');
  await server.run(holds, 0);
  await atRest(server);
  expect(await server.run(({ net }) => net.stats().established)).toEqual({ rdma: 0, shm: 0, tcp: 0 });
});

test('destroy() closes at once although the peer is frozen, which still gets each completed write', async () => {
  const { server, client } = await connectedEnds(shm);
  await server.freeze();
  const seen = await client.run(async ({ kept: { socket }, closed, pattern, sleep }, size) => {
    let callbacks = 0;
    for (let i = 0; i < 64; i++) socket.write(pattern(size, i * size), () => callbacks++);
    await sleep(100);
    const completed = callbacks;
    let turns = 0;
    const count = () => turns++ < 1000 && setImmediate(count);
    count();
    await closed(socket.destroy());
    const turnsToClose = turns;
    await sleep(20);
    return { completed, callbacks, turnsToClose };
  }, MiB);
  expect([seen.completed > 0, seen.completed < 64, seen.callbacks]).toEqual([true, true, 64]);
  expect(seen.turnsToClose).toBeLessThan(10);
  server.thaw();
  const length = await server.run(({ kept: { socket }, readPattern }) =>
    readPattern(socket).finally(() => socket.destroy()),
  );
  expect(length).toBeGreaterThanOrEqual(seen.completed * MiB);
  await Promise.all([server, client].map(atRest));
});
