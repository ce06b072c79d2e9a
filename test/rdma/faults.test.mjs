// Peers that die, freeze, stall or vanish, and links that lose packets. Most streams here are dialled directly, so
// that no TCP connection does RDMA's work.
import {
  complete,
  DIALS,
  DIRECT,
  dropRdma,
  eventually,
  exchange,
  expect,
  freeze,
  KiB,
  link,
  linkDirectly,
  MiB,
  meter,
  NO_RESUME,
  sleep,
  startProgram,
  test,
  testWithMoves,
} from './support/index.mjs';

const COPYING = { zeroCopyThreshold: 0 };
const LENDING = { zeroCopyThreshold: 64 * KiB };
const ENDLESS = 2 ** 40;

async function expectBroken(end, code) {
  const state = await end.closed();
  expect(state).toMatchObject({ error: { code }, intact: true, pendingWrites: 0 });
  expect(state.events.filter((event) => event !== 'connect')).toEqual(['error', 'close']);
}

/** Freezes the server, and leaves a client in each stage that waits for it. */
async function strand(host, A, B) {
  const [idle, writing, resizing] = [
    await linkDirectly(A, B),
    await linkDirectly(A, B, { sdp: COPYING }),
    await linkDirectly(A, B, { sdp: COPYING }),
  ];
  const lending = await linkDirectly(A, B, { sdp: LENDING });
  // A sender asks for larger buffers only after 16 messages.
  for (let sent = 1; sent <= 17; sent++)
    await Promise.all([resizing.client.send(1), resizing.server.received(sent)]);
  const thaw = await freeze(host, A);
  const risen = await meter(B);
  const waiting = [writing, resizing, lending];
  // More than the send queue takes, so that a write is left unfinished.
  for (const { client } of waiting) await client.send(6 * MiB, { sizes: [MiB], eager: true });
  await eventually(risen).toMatchObject({ sent: { chRcvBuf: 1, srcAvail: 1 } });
  const dialing = await B.connect({ host: A.address, port: idle.port, sdp: DIRECT });
  await eventually(risen).toMatchObject({ verbs: { queuePairs: 1 } });
  return { idle, waiting, dialing, thaw };
}

test('a peer killed when idle, or in mid-write, mid-resize, mid-advert or mid-handshake', async ({
  a,
  B,
}) => {
  const victim = startProgram(a);
  const { idle, waiting, dialing } = await strand(a, victim, B);
  victim.process.kill('SIGKILL');
  for (const { client } of [idle, ...waiting]) await expectBroken(client, 'ECONNRESET');
  await expectBroken(dialing, 'ECONNREFUSED');
});

test.for(DIALS)('%s, a peer killed while data and Reads flow both ways', async ([, dial], { b, A }) => {
  const victim = startProgram(b);
  const links = [
    await link(A, victim, { sdp: { ...dial, ...COPYING } }),
    await link(A, victim, { sdp: { ...dial, ...LENDING } }),
  ];
  const ends = links.flatMap(({ client, server }) => [client, server]);
  await Promise.all(ends.map((end) => end.send(ENDLESS, { sizes: [2 * MiB] })));
  await Promise.all(ends.map((end) => end.received(256 * KiB)));
  expect((await links[1].server.state()).sdp.zeroCopyBytes).toBeGreaterThan(0);
  victim.process.kill('SIGKILL');
  // On TCP too, a write may be the first to meet the reset.
  for (const { server } of links)
    await expectBroken(server, dial.directDial ? 'ECONNRESET' : expect.toBeOneOf(['ECONNRESET', 'EPIPE']));
});

test('destroy() closes at once although the peer is frozen, which later sees a reset', async ({
  a,
  A,
  B,
}) => {
  const { waiting, dialing, thaw } = await strand(a, A, B);
  for (const end of [dialing, ...waiting.map(({ client }) => client)]) {
    await end.call('destroy');
    expect(await end.closed()).toMatchObject({ pendingWrites: 0 });
  }
  thaw();
  for (const { server } of waiting) await expectBroken(server, 'ECONNRESET');
});

test('both ends write 100 windows at once while both readers stall: no work, no growth, a clean resume', async ({
  A,
  B,
}) => {
  const ends = await linkDirectly(A, B, {
    sdp: { ...COPYING, rcvbufScale: 16 },
    behaviour: { paused: true },
  });
  const both = (method, ...args) =>
    Promise.all([ends.client, ends.server].map((end) => end[method](...args)));
  await both('send', 100 * 64 * KiB, { eager: true, end: true });
  const activity = async () =>
    (await Promise.all([A.stats(), B.stats()])).map(({ sent, wakeUps, spinMisses, bufferBytes }) => ({
      sent,
      wakeUps,
      spinMisses,
      bufferBytes,
    }));
  async function expectStill() {
    const before = await activity();
    await sleep(1200);
    expect(await activity()).toEqual(before);
    return true;
  }
  await eventually(expectStill).toBe(true);
  for (const { readableLength, sdp, pendingWrites } of await both('state')) {
    expect(readableLength + sdp.unreadBytes + sdp.unsentBytes).toBeLessThan(6 * MiB);
    expect(pendingWrites).toBeGreaterThan(0);
  }
  await both('call', 'resume');
  expect(await both('closed')).toMatchObject(Array(2).fill(complete(100 * 64 * KiB)));
});

test('keep-alive leaves a live peer alone, and gives ETIMEDOUT once its host has vanished', async ({
  a,
  A,
  B,
  network: _,
}) => {
  const { client, server } = await linkDirectly(A, B, { sdp: { ackTimeout: 16, retryCount: 3 } });
  const risen = await meter(B);
  await client.call('setKeepAlive', true, 1000);
  await eventually(async () => (await risen()).verbs.completions).toBeGreaterThanOrEqual(2);
  expect(await server.state()).toMatchObject({ events: [], received: 0 });
  await a.run('tc qdisc add dev eth0 root netem loss 100%');
  await expectBroken(client, 'ETIMEDOUT');
});

// The kernel sends the offer once more after 4.3 s, and sdp-net a new one after 6 s.
test.for([1, 2])(
  'a client without TCP joins although %i of its offers are lost',
  async (lost, { a, A, B, network: _ }) => {
    const loss = await dropRdma(a);
    const linked = link(A, B);
    await eventually(loss.count).toBeGreaterThanOrEqual(lost);
    await loss.stop();
    await exchange(await linked, 5000);
  },
);

async function exchangeOverLossyLink({ a, b, A, B }, sdp, moves) {
  const netem = 'tc qdisc add dev eth0 root netem loss 1% delay 2ms reorder 1%';
  await Promise.all([a, b].map((host) => host.run(netem)));
  const ends = await link(A, B, { sdp });
  await exchange(ends, MiB, { sizes: [100, 30_000, 200_000], moves });
  const dropped = await Promise.all([a, b].map((host) => host.run('tc -s qdisc show dev eth0')));
  expect(dropped.join()).toMatch(/dropped [1-9]/);
}

test.for(DIALS)(
  '%s, copied data is intact over a link with loss, delay and reordering',
  ([, dial], { a, b, A, B, network: _ }) =>
    exchangeOverLossyLink({ a, b, A, B }, { ...dial, ...COPYING }, []),
);

// Soft-RoCE sometimes fails a Read that it resends, and then the stream has to move.
testWithMoves.for(DIALS)('%s, so is data that the peer fetches', ([, dial], { a, b, A, B, network: _ }) =>
  exchangeOverLossyLink({ a, b, A, B }, { ...dial, ...LENDING }, expect.any(Array)),
);

test('a link that goes down and comes back: a patient connection goes on, a hasty one times out', async ({
  a,
  A,
  B,
  network,
}) => {
  const patient = await linkDirectly(A, B, { sdp: { ackTimeout: 20 } });
  const hasty = await linkDirectly(A, B, { sdp: { ackTimeout: 16, retryCount: 1, ...NO_RESUME } });
  await network.setCable(false);
  await eventually(() => a.run('ip link show eth0')).toMatch(/NO-CARRIER/);
  await Promise.all([patient.client.send(200_000), patient.server.send(200_000), hasty.client.send(200_000)]);
  await expectBroken(hasty.client, 'ETIMEDOUT');
  await network.setCable(true);
  await exchange(patient, 200_000);
  await exchange(await linkDirectly(A, B), 5000);
});

test('a queue pair whose packets wait on a dead link is freed off the event loop', async ({
  a,
  A,
  B,
  network,
}) => {
  const { server } = await linkDirectly(A, B);
  const risen = await meter(A);
  // Soft-RoCE keeps a queue pair for as long as the kernel holds a packet of its for a missing neighbour.
  const askForNeighbour = (times) => a.run(`echo ${times} >/proc/sys/net/ipv4/neigh/eth0/mcast_solicit`);
  await askForNeighbour(40);
  try {
    await network.setCable(false);
    await eventually(() => a.run('ip link show eth0')).toMatch(/NO-CARRIER/);
    await server.send(1000);
    await eventually(() => a.run('ip -4 neighbour show dev eth0')).toMatch(/INCOMPLETE/);
    await server.call('resetAndDestroy');
    await eventually(A.resources).toMatchObject({ connections: 0 });
    // Long enough for the reset to give up on its last message.
    await sleep(3000);
    expect(await risen()).toMatchObject({ verbs: { queuePairs: 0 } });
  } finally {
    await askForNeighbour(3);
  }
  await network.setCable(true);
  await eventually(risen).toMatchObject({ verbs: { queuePairs: -1 } });
});
