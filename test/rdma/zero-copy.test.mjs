import {
  complete,
  eventually,
  exchange,
  expect,
  KiB,
  link,
  MiB,
  meter,
  startProgram,
  test,
} from './support/index.mjs';

const sdp = { zeroCopyThreshold: 64 * KiB };

test('only a write above zeroCopyThreshold is read from the writer', async ({ A, B }) => {
  const { client, server } = await link(A, B, { sdp });
  const risen = await meter(B);
  await client.send(64 * KiB);
  expect(await server.received(64 * KiB)).toMatchObject({ sdp: { zeroCopyBytes: 0 } });
  await client.send(64 * KiB + 1, { sizes: [MiB] });
  // The first byte travels in the advert.
  expect(await server.received(128 * KiB + 1)).toMatchObject({
    intact: true,
    sdp: { zeroCopyBytes: 64 * KiB },
  });
  await eventually(risen).toMatchObject({ sent: { srcAvail: 1 }, received: { rdmaRdCompl: 1 } });
});

test('lent and copied writes keep their order, both ways at once', async ({ A, B }) => {
  const meters = await Promise.all([A, B].map(meter));
  await exchange(await link(A, B, { sdp }), 6 * MiB, {
    sizes: [1, 300_000, 5000, 70_000, 70_001, 60_000, 4 * MiB + 9],
  });
  for (const risen of meters) {
    const { sent, verbs } = await risen();
    expect(Math.min(sent.data, sent.srcAvail, verbs.reads)).toBeGreaterThan(0);
  }
});

test('a stalled sink holds little, the advert is cancelled, and the rest is copied', async ({ A, B }) => {
  const { client, server } = await link(A, B, {
    sdp,
    server: { sdp: { rcvbufScale: 16 }, behaviour: { paused: true } },
  });
  const risen = await meter(B);
  await client.send(6 * MiB, { sizes: [6 * MiB], end: true });
  await eventually(risen).toMatchObject({
    sent: { srcAvail: 1, srcAvailCancel: 1 },
    received: { sendSm: 1 },
  });
  const stalled = await server.state();
  expect(stalled.readableLength + stalled.sdp.bufferBytes).toBeLessThan(2.5 * MiB);
  expect(await client.state()).toMatchObject({ pendingWrites: 1 });
  // Nothing of the program's stays pinned for a reader that has stopped. An advert has 4 MiB, and the buffers for
  // copying may take 1 MiB.
  await eventually(async () => (await B.resources()).pinnedKiB).toBeLessThan(2048);

  await server.call('resume');
  await server.call('end');
  expect(await server.closed()).toMatchObject(complete(6 * MiB));
  expect(await client.closed()).toMatchObject(complete(0));
});

// There the process seems to be exempt from RLIMIT_MEMLOCK, so it is ibv_reg_mr itself that refuses.
test('in a rootless container, a write that the kernel will not pin is copied', async ({ b, A }) => {
  const B = startProgram(b, { rootless: true, memlock: MiB });
  const { client, server } = await link(A, B, { sdp });
  await client.send(200_000, { sizes: [MiB] });
  await server.received(200_000);
  await client.send(2 * MiB, { sizes: [2 * MiB] });
  expect(await server.received(200_000 + 2 * MiB)).toMatchObject({
    intact: true,
    received: 200_000 + 2 * MiB,
    sdp: { zeroCopyBytes: 200_000 - 1 },
  });
});

test("a lent buffer is the program's again once its write has called back", async ({ A, B, port }) => {
  await A.listen({ port, sdp, behaviour: { echo: true } });
  const result = await B.evaluate(
    async ({ net }, options) => {
      const socket = net.connect(options);
      const echoed = socket.toArray();
      const buffer = Buffer.alloc(200_000);
      for (let i = 0; i < 5; i++) await new Promise((done) => socket.write(buffer.fill(i), done));
      const lent = socket.sdpInfo().zeroCopyBytes > 0;
      buffer.fill(99);
      socket.end();
      const expected = [0, 1, 2, 3, 4].map((i) => Buffer.alloc(buffer.length, i));
      return { lent, intact: Buffer.concat(await echoed).equals(Buffer.concat(expected)) };
    },
    { host: A.address, port, sdp: { ...sdp, transports: ['rdma'] } },
  );
  expect(result).toEqual({ lent: true, intact: true });
});
