// A direct dial's timeouts and retries, and what reaches the queue pair.
import {
  CM,
  DIRECT,
  dropRdma,
  eventually,
  exchange,
  expect,
  linkDirectly,
  meter,
  test,
} from './support/index.mjs';

const attemptMs = (exponent) => Math.max(1, 0.004096 * 2 ** exponent);

test('a silent peer gives ETIMEDOUT after all the attempts', async ({ a, A, B, port, network: _ }) => {
  const silence = await dropRdma(a, CM.request);
  async function expectTimeout(sdp, exponent, retries) {
    const risen = await meter(B);
    const { error, took } = await (await B.connect({ host: A.address, port, sdp })).closed();
    expect(error).toMatchObject({ code: 'ETIMEDOUT', syscall: 'connect', address: A.address, port });
    expect(error.fallbackReason.code).toBe('SDP_TIMEOUT');
    expect((await risen()).connectRetries).toBe(retries);
    expect(took).toBeGreaterThanOrEqual((retries + 1) * attemptMs(exponent));
    expect(took).toBeLessThan((retries + 1) * attemptMs(exponent) + 4000);
  }

  await expectTimeout({ ...DIRECT, cmResponseTimeout: 0, maxCmRetries: 4 }, 0, 4);
  const before = await silence.count();
  await B.configure({ cmResponseTimeout: 18, maxCmRetries: 1 });
  await expectTimeout(DIRECT, 18, 1);
  expect((await silence.count()) - before).toBe(2);
});

test.for(['request', 'reply'])(
  'after a lost %s the retry connects, and the server sees one connection',
  async (kind, { a, b, A, B, network: _ }) => {
    const loss = await dropRdma(kind === 'request' ? a : b, `${CM[kind]} numgen inc mod 1000 lt 2`);
    const risen = await meter(B);
    const ends = await linkDirectly(A, B, { sdp: { cmResponseTimeout: 17, maxCmRetries: 100 } });
    expect(await loss.count()).toBe(2);
    expect((await risen()).connectRetries).toBeGreaterThanOrEqual(2);
    expect((await ends.client.state()).sdp).toMatchObject({ cmResponseTimeout: 17, maxCmRetries: 100 });
    await exchange(ends, 5000);
    await eventually(A.stats).toMatchObject({ connections: 0 });
    expect(await ends.listener.state()).toMatchObject({ accepted: 1 });
  },
);

test('cmAcceptTimeout ends a half-made accept', async ({ b, A, B, port, network: _ }) => {
  const listener = await A.listen({ port, sdp: { ...DIRECT, cmAcceptTimeout: 16 } });
  const risen = await meter(A);
  await dropRdma(b);
  await B.connect({ host: A.address, port, sdp: { ...DIRECT, cmResponseTimeout: 24 } });
  await eventually(async () => (await risen()).verbs.receives).toBeGreaterThan(0);
  // Sooner than the default would.
  await eventually(async () => (await risen()).acceptTimeouts, 3500).toBeGreaterThan(0);
  await eventually(A.resources).toMatchObject({ connections: 0, queuePairs: 0 });
  expect(await listener.state()).toMatchObject({ accepted: 0 });
});

const infoOf = ({ client, server }) =>
  Promise.all([client, server].map(async (end) => (await end.state()).sdp));

test('ackTimeout, retryCount, rnrRetryCount and tos reach the queue pairs', async ({ A, B }) => {
  const ends = await linkDirectly(A, B, {
    client: { sdp: { ackTimeout: 19, retryCount: 5, rnrRetryCount: 2, tos: 0x68 } },
    server: { sdp: { ackTimeout: 20, retryCount: 1, rnrRetryCount: 4 } },
  });
  // The client's retryCount and tos govern both ends, and each end's rnrRetryCount governs the other.
  expect(await infoOf(ends)).toMatchObject([
    { ackTimeout: 19, retryCount: 5, rnrRetryCount: 4, tos: 0x68 },
    { ackTimeout: 20, retryCount: 5, rnrRetryCount: 2, tos: 0x68 },
  ]);
});

// Each pair is [responderResources, initiatorDepth]: the client's, the server's, and what the client ends with.
test.for([
  [
    [3, 2],
    [255, 255],
    [3, 2],
  ],
  [
    [255, 255],
    [3, 2],
    [2, 3],
  ],
  [
    [1, 4],
    [2, 3],
    [1, 2],
  ],
  [
    [0, 2],
    [255, 255],
    [0, 2],
  ],
  [
    [2, 0],
    [255, 255],
    [2, 0],
  ],
  [
    [2, 2],
    [0, 255],
    [2, 0],
  ],
  [
    [2, 2],
    [255, 0],
    [0, 2],
  ],
])('read depths %j and %j meet at %j', async ([client, server, agreed], { A, B }) => {
  const depths = ([responderResources, initiatorDepth]) => ({ responderResources, initiatorDepth });
  const sdp = { zeroCopyThreshold: 10_000 };
  const ends = await linkDirectly(A, B, {
    sdp,
    client: { sdp: depths(client) },
    server: { sdp: depths(server) },
  });
  expect(await infoOf(ends)).toMatchObject([depths(agreed), depths(agreed.toReversed())]);

  // With a depth of 0 the bytes are copied instead.
  const meters = await Promise.all([A, B].map(meter));
  await exchange(ends, 100_000);
  const reads = await Promise.all(meters.map(async (risen) => (await risen()).verbs.reads > 0));
  expect(reads).toEqual(agreed.map((depth) => depth > 0));
});

test("by default the read depths are within the device's", async ({ A, B }) => {
  const [device] = await B.devices();
  const [info] = await infoOf(await linkDirectly(A, B));
  expect(info.responderResources).toSatisfy((depth) => depth > 0 && depth <= device.maxResponderResources);
  expect(info.initiatorDepth).toSatisfy((depth) => depth > 0 && depth <= device.maxInitiatorDepth);
});
