import {
  complete,
  DIALS,
  eventually,
  exchange,
  expect,
  KiB,
  link,
  MiB,
  meter,
  test,
} from './support/index.mjs';

const MID = { disConn: 0x02, chRcvBuf: 0x0b, chRcvBufAck: 0x0c, data: 0xff };
const HEADER = 16;

/** The SDP messages in a capture, as tshark's dissector reads them, without Soft-RoCE's resends. */
async function dissect(capture) {
  const fields = [
    'ip.src',
    'infiniband.bth.psn',
    ...['mid', 'len', 'mseq'].map((f) => `infiniband_sdp.bsdh.${f}`),
  ];
  const text = await capture.tshark(
    ...['-d', 'infiniband,infiniband_sdp', '-o', 'infiniband.try_heuristic_first:FALSE'],
    ...['-Y', 'infiniband.bth.opcode in {0,4}', '-T', 'fields', ...fields.flatMap((field) => ['-e', field])],
  );
  const rows = text
    .trim()
    .split('\n')
    .map((line) => line.split('\t'));
  const packets = new Map(rows.toReversed().map((row) => [`${row[0]} ${row[1]}`, row]));
  return rows
    .filter((row) => packets.get(`${row[0]} ${row[1]}`) === row)
    .map(([from, , mid, length, mseq]) => ({
      from,
      mid: Number(mid),
      length: Number(length),
      mseq: Number(mseq),
    }));
}

test.for(DIALS)(
  '%s, 12 MiB crosses each way at once, and tshark reads it as SDP',
  async ([, sdp], { A, B, network }) => {
    const capture = await network.capture();
    const ends = await link(A, B, { sdp, behaviour: { hash: true } });
    for (const end of [ends.client, ends.server]) expect((await end.state()).sdp.rnrRetryCount).toBe(0);
    const meters = await Promise.all([A, B].map(meter));
    // A first write that is too large for the small buffers would go on TCP.
    for (const end of [ends.client, ends.server]) await end.send(1000);
    await Promise.all([ends.client, ends.server].map((end) => end.send(12 * MiB)));
    await Promise.all([ends.client, ends.server].map((end) => end.received(12 * MiB + 1000)));
    // A stream whose last bytes took TCP may close before its DisConn is due.
    const [client, server] = await exchange(ends, 1);
    expect(client.receivedHash).toMatch(/^[0-9a-f]{64}$/);
    expect([client.receivedHash, server.receivedHash]).toEqual([server.sentHash, client.sentHash]);

    const all = await dissect(capture);
    for (const [i, sender] of [A.address, B.address].entries()) {
      const { bytesSent, overflowBytes } = await meters[i]();
      expect(bytesSent + overflowBytes).toBeGreaterThanOrEqual(12 * MiB);
      expect(overflowBytes).toBeLessThanOrEqual(sdp.directDial ? 0 : 6 * MiB);
      const own = (message) => message.from === sender;
      const sent = all.filter(own);
      expect(sent.map(({ mseq }) => mseq)).toEqual(sent.map((_, i) => i + 1));
      const data = sent.filter(({ mid, length }) => mid === MID.data && length > HEADER);
      expect(data.reduce((sum, { length }) => sum + length - HEADER, 0)).toBe(bytesSent);

      const order = [
        all.indexOf(data[0]),
        all.findIndex((message) => own(message) && message.mid === MID.chRcvBuf),
        all.findIndex((message) => !own(message) && message.mid === MID.chRcvBufAck),
        all.findIndex((message) => own(message) && message.length > 2048 + HEADER),
        all.indexOf(data.at(-1)),
        all.findIndex((message) => own(message) && message.mid === MID.disConn),
      ];
      expect(order).not.toContain(-1);
      expect(order).toEqual(order.toSorted((x, y) => x - y));
      expect(sent.filter(({ mid }) => mid === MID.disConn)).toHaveLength(1);
    }
  },
);

test.for(DIALS)('%s, a half-closed connection carries on the other way', async ([, sdp], { A, B }) => {
  const { client, server } = await link(A, B, { sdp });
  await client.send(100, { end: true });
  await eventually(server.state).toMatchObject({ events: ['end'], sdp: { state: 'receivedEnd' } });
  await server.send(MiB, { sizes: [1, 700, 2048, 2049, 70_000], end: true });
  expect(await client.closed()).toMatchObject(complete(MiB));
  expect(await server.closed()).toMatchObject(complete(100));
});

test('buffers grow under load, shrink when idle, and grow again', async ({ A, B }) => {
  const { client, server } = await link(A, B, { sdp: { zeroCopyThreshold: 0 } });
  const small = { recvSize: 2048, bufferBytes: expect.toSatisfy((bytes) => bytes <= 16 * KiB) };
  expect((await server.state()).sdp).toMatchObject(small);
  for (const round of [1, 2]) {
    const risen = await meter(A);
    await client.send(2 * MiB);
    expect(await server.received(round * 2 * MiB)).toMatchObject({ intact: true });
    expect((await risen()).resizesGranted).toBeGreaterThan(0);
    await eventually(server.state).toMatchObject({ sdp: small });
    await eventually(A.stats).toMatchObject({ largeSockets: 0 });
    await eventually(async () => (await A.resources()).pinnedKiB).toBeLessThanOrEqual(256);
  }
});

test('a copied message costs no registration, and few are answered', async ({ A, B }) => {
  const { client, server } = await link(A, B, { sdp: { zeroCopyThreshold: 0 } });
  const meters = await Promise.all([A, B].map(meter));
  await client.send(16 * MiB);
  expect(await server.received(16 * MiB)).toMatchObject({ intact: true });
  const [sink, source] = await Promise.all(meters.map((risen) => risen()));
  // Some of the bytes overflow to TCP.
  expect(source.verbs.sends).toBeGreaterThanOrEqual(128);
  // The pools register a slab at a time, and only while they grow.
  for (const { verbs } of [sink, source]) expect(verbs.registrations).toBeLessThan(32);
  expect(sink.sent.creditUpdate).toBeLessThan(source.sent.data / 8);
});
