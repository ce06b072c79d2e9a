// Soft iWARP, which both hosts have on eth1 for the length of this file, beside Soft-RoCE on eth0.
import { afterAll, beforeAll, inject } from 'vitest';
import { attach } from '../support/guests/hosts.mjs';
import { skipUnlessCI } from '../support/guests/index.mjs';
import {
  test as base,
  complete,
  DIRECT,
  ECHO,
  eventually,
  exchange,
  expect,
  freeze,
  KiB,
  linkDirectly,
  MiB,
  meter,
  nextPort,
  outcome,
  PATIENT,
  startProgram,
  tally,
  visit,
} from './support/index.mjs';
import { buildNativeTests, runNativeTests } from './support/native-tests.mjs';

const { layout } = inject('rdma');
let hosts;

beforeAll(async () => {
  if (!layout || layout.real) return;
  hosts = attach(layout);
  await Promise.all([hosts.a, hosts.b].map((host) => hosts.network.addIwarp(host)));
});

afterAll(async () => {
  await hosts?.network.endKeptProcesses();
  await hosts?.network.restore();
  hosts?.detach();
});

/** The programs are reached through the iWARP device. */
const test = base.extend({
  guests: [
    ({ skip }, use) => (layout?.real ? skipUnlessCI(skip, 'needs two hosts of its own') : use()),
    { auto: true },
  ],
  A: ({ A, a }, use) => use(Object.assign(A, a.second)),
  B: ({ B, b }, use) => use(Object.assign(B, b.second)),
});

/** Makes a host drop what reaches one TCP port, until the returned function is called. */
async function dropTcp(host, port) {
  const table = `table inet port${port}`;
  await host.run([
    'nft',
    `${table} { chain in { type filter hook input priority 0; tcp dport ${port} drop; }; }`,
  ]);
  return () => host.run(`nft delete ${table}`);
}

const connecting = (host, port) => () => host.run(`ss -Htn state syn-sent dport = ${port}`);

test('the verbs fabric keeps the contract', { timeout: 600_000 }, async ({ a, shared, skip }) => {
  const env = { SDP_TEST_ADDRESS: a.second.address };
  await buildNativeTests({ shared, skip });
  expect(await runNativeTests(a, shared, "-ts=verbs -tce='1000 ends*'", { env })).toBeGreaterThan(10);
});

test('with default options a server listens, on TCP there and on RDMA elsewhere', async ({ a, A, B }) => {
  const onTcp = { transport: 'tcp', fallbackReason: { code: 'SDP_IWARP' } };
  const wildcard = await A.listen({ port: 0 });
  expect((await visit(B, wildcard, { host: a.address, sdp: PATIENT }))[0].transport).toBe('rdma');
  expect((await visit(B, wildcard, { host: A.address6, sdp: PATIENT }))[0]).toMatchObject(onTcp);

  const bound = await A.listen({ port: 0, host: A.address });
  expect((await bound.state()).transports).toEqual(['shm', 'tcp']);
  expect(await visit(B, bound, { host: A.address, sdp: PATIENT })).toMatchObject([onTcp, onTcp]);
});

test('with default options a plain server sees one connection, and no stray byte', async ({ A, B, port }) => {
  const listener = await A.listen({ port, plain: true });
  for (const client of [B, A]) await visit(client, listener, { host: A.address, sdp: PATIENT });
  expect(await listener.ends()).toMatchObject([complete(5000), complete(5000)]);
});

test('where both ends dial directly they get it, with the addresses of TCP', async ({ A, B, port }) => {
  const listener = await A.listen({ port, sdp: DIRECT });
  expect((await listener.state()).transports).toEqual(['rdma']);
  for (const address of ['address', 'address6']) {
    const [client, server] = await visit(B, listener, { host: A[address], sdp: DIRECT });
    expect([client.transport, server.transport]).toEqual(['rdma', 'rdma']);
    expect(client).toMatchObject({ local: { address: B[address] }, remote: { address: A[address], port } });
    expect(server.remote.port).toBe(client.local.port);
  }
  await expect(A.listen({ port, host: '127.0.0.1', plain: true })).rejects.toMatchObject({
    code: 'EADDRINUSE',
  });

  await listener.close();
  const { error } = await (await B.connect({ host: A.address, port, sdp: DIRECT })).closed();
  expect(error).toMatchObject({ code: 'ECONNREFUSED', fallbackReason: { code: 'SDP_NO_LISTENER' } });
  await visit(B, await A.listen({ port, sdp: DIRECT }), { host: A.address, sdp: DIRECT });
});

test('16 MiB crosses each way at once, in buffers that grow, and without zero copy', async ({ A, B }) => {
  const risen = await meter(A);
  const ends = await linkDirectly(A, B, { sdp: { zeroCopyThreshold: 64 * KiB } });
  await exchange(ends, 16 * MiB, { sizes: [1, 700, 2049, 70_000, 2 * MiB] });
  const { resizesGranted, sent } = await risen();
  expect(resizesGranted).toBeGreaterThan(0);
  expect(sent.srcAvail).toBe(0);
});

test('the server may speak first, and a half-closed connection carries on', async ({ A, B }) => {
  const { client, server } = await linkDirectly(A, B);
  await server.send(100, { end: true });
  await eventually(client.state).toMatchObject({ received: 100, sdp: { state: 'receivedEnd' } });
  await client.send(MiB, { end: true });
  expect(await server.closed()).toMatchObject(complete(MiB));
  expect(await client.closed()).toMatchObject(complete(100));
});

test('64 connections at once get through a small backlog', async ({ A, B, port }) => {
  await A.listen({ port, backlog: 8, sdp: DIRECT, behaviour: ECHO });
  const group = await B.connectMany(64, { host: A.address, port, sdp: DIRECT });
  expect(tally(await group.ready(), outcome)).toEqual({ rdma: 64 });
  expect(await group.finish(10_000)).toMatchObject(Array(64).fill(complete(10_000)));
});

// A send completes while its bytes still wait in the sender's TCP, and closing that early would lose them.
test('on a slow linkDirectly, nothing in flight is lost at a close or an exit', async ({ b, A, B, port }) => {
  const BYTES = 200_000;
  const listener = await A.listen({ port, sdp: DIRECT });
  const options = { host: A.address, port, sdp: DIRECT };
  const leaving = startProgram(b);
  await leaving.configure({ exitLinger: 60_000 });
  const send = ({ program }, options, bytes, exits) => {
    const end = program.connect(options);
    end.socket.once('finish', () => (exits ? process.exit() : end.socket.destroy()));
    end.send(bytes, { end: true, eager: true });
  };
  await b.run('tc qdisc add dev eth1 root netem rate 2mbit delay 20ms');
  try {
    for (const program of [B, leaving]) {
      await program.evaluate(send, options, BYTES, program === leaving);
      const server = await listener.accept();
      await eventually(server.state).toMatchObject({ received: BYTES, intact: true, events: ['end'] });
      await server.call('end');
    }
  } finally {
    await b.run('tc qdisc del dev eth1 root');
  }
});

test('a reset, and a peer killed in mid-stream, give ECONNRESET', async ({ b, A, B }) => {
  const reset = await linkDirectly(A, B);
  await reset.client.call('resetAndDestroy');
  const victim = startProgram(b);
  const killed = await linkDirectly(A, victim);
  for (const end of [killed.client, killed.server]) await end.send(2 ** 40);
  await killed.server.received(256 * KiB);
  victim.process.kill('SIGKILL');
  for (const { server } of [reset, killed]) {
    expect(await server.closed()).toMatchObject({
      error: { code: 'ECONNRESET' },
      intact: true,
      pendingWrites: 0,
    });
  }
});

test('keep-alive leaves a live peer alone', async ({ A, B }) => {
  const ends = await linkDirectly(A, B);
  const risen = await meter(B);
  await ends.client.call('setKeepAlive', true, 1000);
  await eventually(async () => (await risen()).verbs.completions).toBeGreaterThanOrEqual(2);
  await exchange(ends, 100_000);
});

// It must not answer: siw in Linux 6.12 crashes on a reply that isn't iWARP.
test('a server that hangs up is dialled five times before it counts as a refusal', async ({ A, B, port }) => {
  const listener = await A.listen({ port, plain: true });
  const client = await B.connect({ host: A.address, port, sdp: { ...DIRECT, cmResponseTimeout: 24 } });
  for (let i = 0; i < 5; i++) {
    const server = await listener.accept();
    await server.received(1);
    await server.call('destroy');
  }
  expect((await client.closed()).error.code).toBe('ECONNREFUSED');
  expect(await listener.state()).toMatchObject({ accepted: 5 });
});

test('a connect that hangs in the kernel holds up neither the loop, nor a worker, nor an exit', async ({
  a,
  b,
  A,
  port,
}) => {
  const restore = await dropTcp(a, port);
  const program = startProgram(b);
  const options = { host: A.address, port, sdp: { ...DIRECT, cmResponseTimeout: 31 } };
  const stuck = await program.connect(options);
  await eventually(connecting(b, port)).not.toBe('');
  await exchange(await linkDirectly(A, program), 100_000);
  await stuck.call('destroy');
  await stuck.closed();

  await program.evaluate(({ require }, options) => {
    const { Worker } = require('node:worker_threads');
    const source = `require(${JSON.stringify(require.resolve('sdp-net'))}).connect(${JSON.stringify(options)})`;
    globalThis.worker = new Worker(source, { eval: true });
  }, options);
  await eventually(async () => (await connecting(b, port)()).trim().split('\n')).toHaveLength(2);
  await program.evaluate(() => globalThis.worker.terminate());
  expect((await connecting(b, port)()).trim().split('\n')).toHaveLength(2);

  // Both calls now return, the worker's to a fabric that is gone.
  await restore();
  await eventually(connecting(b, port)).toBe('');
  await eventually(program.resources).toMatchObject({ queuePairs: 0, pinnedKiB: 0 });

  const last = nextPort();
  await dropTcp(a, last);
  const abandoned = await program.connect({ ...options, port: last });
  await eventually(connecting(b, last)).not.toBe('');
  await abandoned.call('destroy');
  program.process.end();
  expect(await program.process.exit()).toMatchObject({ status: 0 });
});

test('a port mapper that hangs holds up no loop, and the listener comes up after it', async ({
  a,
  A,
  port,
}) => {
  const mapper = a.spawn('exec iwpmd --systemd');
  await eventually(() => a.run('ss -Huln sport = 3935')).not.toBe('');
  const thaw = await freeze(a, { process: mapper });
  const listener = await A.listen({ port, host: A.address, sdp: DIRECT });
  expect((await listener.state()).transports).toEqual([]);
  thaw();
  await eventually(async () => (await listener.state()).transports).toEqual(['rdma']);
  await visit(A, listener, { host: A.address, sdp: DIRECT });
  await listener.close();
});
