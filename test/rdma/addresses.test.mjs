import { DIALS, DIRECT, expect, nextPort, PATIENT, RDMA, test, visit } from './support/index.mjs';

const refusal = async (B, options) =>
  (await (await B.connect({ sdp: RDMA, ...options })).closed()).error?.code;

/** Expects RDMA, and the addresses that the same connection has on TCP. */
async function expectAsOnTcp(client, listener, options) {
  const addresses = (ends) => ends.map(({ local, remote }) => [local.address, remote.address]);
  const onRdma = await visit(client, listener, { sdp: RDMA, ...options });
  const onTcp = await visit(client, listener, { ...options, plain: true });
  expect(onRdma.map(({ transport }) => transport)).toEqual(['rdma', 'rdma']);
  expect(addresses(onRdma)).toEqual(addresses(onTcp));
  expect(onRdma[0].local.port).toBe(onRdma[1].remote.port);
  expect(onRdma[0].remote.port).toBe(onRdma[1].local.port);
}

test.for(DIALS)(
  '%s, a dual-stack listener takes IPv4, IPv6 and mapped addresses',
  async ([, sdp], { A, B, port }) => {
    const listener = await A.listen({ port, sdp: { directDial: true } });
    for (const host of [A.address, A.address6, `::ffff:${A.address}`])
      await expectAsOnTcp(B, listener, { host, sdp });
  },
);

test('any other listener takes only its own family and address', async ({ A, B }) => {
  for (const [where, open, shut] of [
    [{ host: '0.0.0.0' }, A.address, A.address6],
    [{ host: '::', ipv6Only: true }, A.address6, A.address],
    [{ host: A.address }, A.address, A.address6],
    [{ host: A.address6 }, A.address6, A.address],
  ]) {
    const port = nextPort();
    await expectAsOnTcp(B, await A.listen({ port, ...where, sdp: { directDial: true } }), { host: open });
    expect(await refusal(B, { host: shut, port, sdp: DIRECT })).toBe('ECONNREFUSED');
  }
});

test('a name goes through lookup, and autoSelectFamily moves on to the address that answers', async ({
  A,
  B,
  port,
}) => {
  await A.listen({ port, host: A.address });
  const state = await B.evaluate(
    ({ program }, options, addresses) => {
      const lookup = (_name, _options, callback) => callback(null, addresses);
      return program.connect({ ...options, lookup }).ready();
    },
    {
      host: 'rank0.test',
      port,
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: 60_000,
      sdp: PATIENT,
    },
    [
      { address: A.address6, family: 6 },
      { address: A.address, family: 4 },
    ],
  );
  expect(state).toMatchObject({ transport: 'rdma', remote: { address: A.address, port } });
});

test('localAddress and localPort are what the server sees', async ({ b, A, B, port, network: _ }) => {
  await b.run('ip address add 192.0.2.102/24 dev eth0');
  const listener = await A.listen({ port, host: A.address });
  const options = { host: A.address, port, localAddress: '192.0.2.102', localPort: nextPort(), sdp: RDMA };
  const local = { address: options.localAddress, port: options.localPort };
  expect(await (await B.connect(options)).ready()).toMatchObject({ transport: 'rdma', local });
  expect(await (await listener.accept()).state()).toMatchObject({ remote: local });
  expect(await refusal(B, options)).toBe(await refusal(B, { ...options, plain: true }));

  const [client] = await visit(B, listener, {
    host: A.address,
    localAddress: b.second.address,
    sdp: PATIENT,
  });
  expect(client).toMatchObject({
    fallbackReason: { code: 'SDP_NO_ROUTE' },
    local: { address: b.second.address },
  });
});

test('localhost works on RDMA', async ({ A, port }) => {
  const listener = await A.listen({ port });
  for (const host of ['127.0.0.1', '::1', undefined]) {
    await expectAsOnTcp(A, listener, { host, autoSelectFamilyAttemptTimeout: 60_000 });
  }
});

test.for(['127.0.0.1', '::1'])('a listener on %s is reached only there', async (host, { A, B, port }) => {
  const listener = await A.listen({ host, port, sdp: { transports: ['rdma', 'tcp'], directDial: true } });
  for (const client of [A, B]) {
    for (const address of [A.address, A.address6])
      expect(await refusal(client, { host: address, port, sdp: DIRECT })).toBe('ECONNREFUSED');
  }
  await expectAsOnTcp(A, listener, { host });
  expect(await listener.state()).toMatchObject({ accepted: 2 });
});
