// Workers that share a port. Clients allow only shm, so that a gap in the group shows as an error.
import { beforeAll, describe, expect, test } from 'vitest';
import { connect, local, released } from '../support/index.mjs';
import { startClient, startCluster } from '../support/scenarios/cluster.mjs';

const host = '127.0.0.1';
const sdp = { transports: ['shm'] };
const names = (...ids) => ids.map((id) => `shm ${id}`);
const each = (count, ...ids) => Object.fromEntries(names(...ids).map((name) => [name, count]));

async function start(workers, policy = 'rr', listen = {}) {
  const env = { NODE_CLUSTER_SCHED_POLICY: policy };
  const { run, port } = await startCluster(local, { workers, env, listen: { host, port: 0, ...listen } });
  const client = startClient(local, { host, port, sdp });
  await client.meet(names(...Array.from({ length: workers }, (_, index) => index + 1)));
  return { run, port, client };
}

/** A worker that the machine keeps waiting loses a turn, so the shares are only nearly equal. */
function expectEven(tally, ...ids) {
  expect(Object.keys(tally).sort()).toEqual(names(...ids));
  expect(Math.min(...Object.values(tally))).toBeGreaterThan(0.6 * Math.max(...Object.values(tally)));
}

describe.each(['rr', 'none'])('with the policy %s', (policy) => {
  test("one client's connections spread, even in its first burst", async () => {
    const { port, client } = await start(3, policy);
    expectEven(await client.ask(90), 1, 2, 3);
    expectEven(await startClient(local, { host, port, sdp }).ask(90, 90), 1, 2, 3);
  });

  test('a rolling restart under load loses nothing', async () => {
    const { run, client } = await start(2, policy);
    const tally = await client.during(16, async () => {
      for (const id of [1, 2, 3, 4]) {
        await run('fork');
        await run('drain', id);
      }
    });
    expect(Object.keys(tally).filter((outcome) => !/^shm \d$/.test(outcome))).toEqual([]);
    await client.meet(names(5, 6));
    expectEven(await client.ask(60), 5, 6);
  });
});

test('a blocked worker is given nothing, so that its death loses nothing', async () => {
  const { run, client } = await start(2);
  await run('block', 1);
  expect(await client.ask(20, 10)).toEqual(each(20, 2));
  const tally = await client.during(8, () => run('kill', 1));
  expect(Object.keys(tally)).toEqual(names(2));
});

test('a stopped worker is passed over once it has let a request time out', async () => {
  const { run, port } = await start(2);
  const client = startClient(local, { host, port, sdp: { ...sdp, cmResponseTimeout: 15 } });
  await client.meet(names(1, 2));
  await run('stop', 1);
  expect(await client.ask(200)).toEqual(each(200, 2));
});

test('a worker at maxConnections is passed over', async () => {
  const { port, client } = await start(2, 'rr', { maxConnections: 1 });
  await connect(port);
  expect(Object.values(await client.ask(10))).toEqual([10]);
});

describe('with the last release', () => {
  let root;
  beforeAll(async () => {
    root = await released();
  }, 600_000);

  test('the group outlives its first member, for its clients too', async () => {
    const { run, port } = await startCluster(local, { workers: 1, listen: { host, port: 0 } });
    const [current, old] = [undefined, root].map((from) => startClient(local, { host, port, sdp }, from));
    expect([await current.ask(2), await old.ask(2)]).toEqual([each(2, 1), each(2, 1)]);
    await run('fork');
    await current.meet(names(1, 2));
    await run('kill', 1);
    const fresh = startClient(local, { host, port, sdp });
    for (const client of [old, current, fresh]) expect(await client.ask(4)).toEqual(each(4, 2));
  });
});
