// Workers that share a port. The first holds the announced name.
import { once } from 'node:events';
import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import { startClient, startCluster } from '../support/scenarios/cluster.mjs';
import { connect, host, local, owned, patient, shmOnly, until } from './common.mjs';

const names = (...ids) => ids.map((id) => `shm ${id}`);
const each = (count, ...ids) => Object.fromEntries(names(...ids).map((name) => [name, count]));

async function start(workers, policy = 'rr', listen = {}) {
  const env = { NODE_CLUSTER_SCHED_POLICY: policy, SDP_FALLBACK_DELAY: patient.fallbackDelay };
  const { run, port } = await startCluster(local, { workers: 1, env, listen: { host, port: 0, ...listen } });
  for (let i = 1; i < workers; i++) await run('fork');
  return { run, port, client: startClient(local, { host, port, sdp: patient }) };
}

test('the primary deals connections out in turn, and each joins its worker', async () => {
  const { client } = await start(3);
  expect(await client.ask(90)).toEqual(each(30, 1, 2, 3));
  expect(Object.keys(await client.ask(90, 90)).filter((outcome) => !/^shm \d$/.test(outcome))).toEqual([]);
});

describe.each(['rr', 'none'])('with the policy %s', (policy) => {
  test('the port stays on shm after the holder of its name is killed, time and again', async () => {
    const { run, client } = await start(1, policy);
    for (const id of [1, 2]) {
      expect(await client.ask(4)).toEqual(each(4, id));
      await run('fork');
      await run('kill', id);
    }
    expect(await client.ask(4)).toEqual(each(4, 3));
  });

  // Its client allows only shm, so that a moment in which the port is not announced shows as an error.
  test('a rolling restart under load loses nothing', async () => {
    const { run, port } = await start(2, policy);
    const client = startClient(local, { host, port, sdp: shmOnly });
    const tally = await client.during(8, async () => {
      for (const id of [1, 2, 3]) {
        await run('fork');
        await run('drain', id);
      }
    });
    expect(Object.keys(tally).filter((outcome) => !/^shm \d$/.test(outcome))).toEqual([]);
    expect(Object.keys(await client.ask(10)).filter((outcome) => !/^shm [45]$/.test(outcome))).toEqual([]);
  });
});

test('a worker at maxConnections is passed over', async () => {
  const { port, client } = await start(2, 'rr', { maxConnections: 1 });
  await connect(port);
  expect(await client.ask(1)).toEqual(each(1, 2));
});

test('where only some workers have sdp-net, all get their turn, and those join', async () => {
  const { run, port } = await start(1);
  await run('forkPlain');
  const sockets = { 1: [], 2: [] };
  for (let i = 0; i < 12; i++) {
    const socket = owned(net.connect({ host, port, allowHalfOpen: true }));
    socket.write('?');
    const [id] = String(await once(socket, 'data')).split(' ');
    sockets[id].push(socket);
  }
  await until(() => sockets[1].every(({ transport }) => transport === 'shm'));
  expect(sockets[2].map(({ fallbackReason }) => fallbackReason.code)).toEqual(Array(6).fill('SDP_TIMEOUT'));
});
