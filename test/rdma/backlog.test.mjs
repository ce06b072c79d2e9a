// The backlog of a direct dial. Any other connection has the kernel's.
import {
  CM,
  complete,
  DIRECT,
  dropRdma,
  ECHO,
  eventually,
  expect,
  freeze,
  KiB,
  meter,
  outcome,
  tally,
  test,
} from './support/index.mjs';

/** The kernel's counts of connection requests. */
async function requests(host) {
  const files = ['tx_msgs', 'rx_msgs', 'rx_duplicates'].map(
    (n) => `/sys/class/infiniband/rxe0/ports/1/cm_${n}/req`,
  );
  const [sent, received, duplicates] = (await host.run(['cat', ...files])).split('\n').map(Number);
  return { sent, received, duplicates };
}

test('256 simultaneous connects all succeed, each with its first request', { timeout: 300_000 }, async ({
  a,
  b,
  A,
  B,
  port,
  network: _,
}) => {
  const sdp = { ...DIRECT, cmResponseTimeout: 24, cmAcceptTimeout: 24 };
  const listener = await A.listen({ port, sdp, behaviour: ECHO });
  const [a0, b0] = await Promise.all([a, b].map(requests));
  const group = await B.connectMany(256, { host: A.address, port, sdp });
  const clients = await group.ready();
  expect(tally(clients, outcome)).toEqual({ rdma: 256 });

  // A request that was lost or dropped would come again as a new one. A slow host may be sent mere duplicates.
  const [a1, b1] = await Promise.all([a, b].map(requests));
  expect(a1.received - a0.received).toBe(b1.sent - b0.sent);
  expect(a1.received - a0.received - (a1.duplicates - a0.duplicates)).toBe(256);

  expect(await group.finish(100)).toMatchObject(Array(256).fill(complete(100)));
  const names = (states, side) =>
    new Set(states.map((state) => `${state[side].address.replace('::ffff:', '')} ${state[side].port}`));
  expect(names(clients, 'local').size).toBe(256);
  expect(names(await listener.ends(), 'remote')).toEqual(names(clients, 'local'));
});

test.for([
  ['as given', 3, 1024],
  ['maxBacklog, where it is larger than that', 500, 3],
])(
  'the backlog is %s, and the excess is retried',
  async ([, backlog, maxBacklog], { b, A, B, port, network: _ }) => {
    await A.configure({ maxBacklog });
    const listener = await A.listen({
      port,
      backlog,
      sdp: { ...DIRECT, cmAcceptTimeout: 24 },
      behaviour: ECHO,
    });
    const risen = await meter(A);
    const loss = await dropRdma(b, CM.reply);
    const group = await B.connectMany(6, {
      host: A.address,
      port,
      sdp: { ...DIRECT, cmResponseTimeout: 18, maxCmRetries: 100 },
    });
    await eventually(async () => (await risen()).backlogRefusals).toBeGreaterThanOrEqual(3);
    await eventually(A.stats).toMatchObject({ connections: 3 });
    await loss.stop();
    expect(tally(await group.finish(100), outcome)).toEqual({ rdma: 6 });
    expect(await listener.state()).toMatchObject({ accepted: 6 });
  },
);

test('a flood at a stalled server goes to TCP, and the server is soon tried again', async ({
  a,
  A,
  B,
  port,
}) => {
  const sdp = { directDial: true };
  const listener = await A.listen({ port, backlog: 128, sdp, behaviour: ECHO });
  const before = await A.resources();
  const thaw = await freeze(a, A);
  const group = await B.connectMany(100, { host: A.address, port, sdp });
  expect(tally(await group.ready(), outcome)).toEqual({ SDP_TIMEOUT: 100 });
  thaw();
  expect(await group.finish(100)).toMatchObject(Array(100).fill(complete(100)));
  await eventually(B.stats).toMatchObject({ connections: 0 });
  await eventually(A.stats).toMatchObject({ connections: 0 });
  expect((await A.resources()).registeredBytes).toBeLessThan(before.registeredBytes + 256 * KiB);
  // No abandoned attempt was shown to the program.
  expect(tally(await listener.ends(), ({ transport }) => transport)).toEqual({ tcp: 100 });

  const connect = () => B.connect({ host: A.address, port, sdp: { ...sdp, fallbackDelay: 60_000 } });
  await eventually(async () => (await connect()).ready(), 10_000).toMatchObject({ transport: 'rdma' });
});
