// The choice between RDMA and TCP, and the reason given.
import {
  CM,
  complete,
  DIRECT,
  dropRdma,
  ECHO,
  eventually,
  expect,
  nextPort,
  PATIENT,
  RDMA,
  test,
  visit,
} from './support/index.mjs';

const onTcp = (code) => ({ transport: 'tcp', fallbackReason: { code } });

/** Expects a fallback with `code`, and the same reason on the error where TCP is not allowed. */
async function expectReason(B, listener, host, code, errorCode) {
  const [client] = await visit(B, listener, { host, sdp: PATIENT });
  expect(client).toMatchObject(onTcp(code));
  const { error } = await (await B.connect({ host, port: client.remote.port, sdp: RDMA })).closed();
  expect(error).toMatchObject({ code: errorCode, syscall: 'connect', fallbackReason: { code } });
  return client;
}

test('one port, chosen by the system, serves RDMA and plain clients', async ({ A, B }) => {
  const listener = await A.listen({ port: 0 });
  expect((await listener.state()).transports).toEqual(['shm', 'rdma', 'tcp']);
  expect(await visit(B, listener, { host: A.address, sdp: PATIENT })).toMatchObject([
    { transport: 'rdma' },
    { transport: 'rdma' },
  ]);
  expect((await visit(B, listener, { host: A.address, plain: true }))[1]).toMatchObject(
    onTcp('SDP_CLIENT_USED_TCP'),
  );
});

test('a plain server refuses RDMA, and the client falls back at once with what it had written', async ({
  A,
  B,
  port,
}) => {
  const listener = await A.listen({ port, plain: true });
  const { took } = await expectReason(B, listener, A.address, 'SDP_NO_LISTENER', 'ECONNREFUSED');
  expect(took).toBeLessThan(4000);

  const echo = await (await A.listen({ port: nextPort(), plain: true, behaviour: ECHO })).state();
  const early = await B.evaluate(
    ({ program }, options) => {
      const end = program.connect(options);
      end.send(5000, { end: true });
      return end.closed();
    },
    { host: A.address, port: echo.port, sdp: PATIENT },
  );
  expect(early).toMatchObject({ ...complete(5000), ...onTcp('SDP_NO_LISTENER') });
});

test('a route without a device', async ({ a, A, B, port, network: _ }) => {
  await expectReason(B, await A.listen({ port }), a.second.address, 'SDP_NO_ROUTE', 'ENODEV');
});

test("the memory budget, the client's or the server's", async ({ A, B, port }) => {
  const listener = await A.listen({ port });
  const { memoryLimit } = await B.configure();
  await B.configure({ memoryLimit: 1000 });
  const own = await expectReason(B, listener, A.address, 'SDP_MEMORY_LIMIT', 'ENOBUFS');
  expect(own.fallbackReason.message).toMatch(/0 of 1000 bytes/);
  await B.configure({ memoryLimit });
  await A.configure({ memoryLimit: 1000 });
  const peers = await expectReason(B, listener, A.address, 'SDP_MEMORY_LIMIT', 'ECONNREFUSED');
  expect(peers.fallbackReason.message).toMatch(/at the server/);
});

test('a host that ignores RDMA gets one offer, and is then not waited for', async ({
  a,
  A,
  B,
  port,
  network: _,
}) => {
  const listener = await A.listen({ port });
  const silence = await dropRdma(a, CM.request);
  for (let i = 0; i < 3; i++)
    expect((await visit(B, listener, { host: A.address }))[0]).toMatchObject(onTcp('SDP_TIMEOUT'));
  await eventually(B.resources).toMatchObject({ queuePairs: 0 });
  // This would outlast the test if it waited.
  const [patient] = await visit(B, listener, { host: A.address, sdp: { fallbackDelay: 600_000 } });
  expect(patient).toMatchObject(onTcp('SDP_TIMEOUT'));
  // The kernel repeats the one request.
  expect(await silence.count()).toBeLessThanOrEqual(2);

  await silence.stop();
  expect((await visit(B, listener, { host: A.address, sdp: RDMA }))[0].transport).toBe('rdma');
});

test("a plain server at this host's own RDMA address is not asked for RDMA each time", async ({
  a,
  A,
  port,
}) => {
  await A.listen({ port, plain: true, behaviour: ECHO });
  const requests = async () => Number(await a.run('cat /sys/class/infiniband/rxe0/ports/1/cm_tx_msgs/req'));
  const before = await requests();
  const codes = await A.evaluate(
    async ({ program }, options) => {
      const codes = [];
      for (let i = 0; i < 20; i++) codes.push((await program.connect(options).ready()).fallbackReason.code);
      return codes;
    },
    { host: A.address, port, sdp: PATIENT },
  );
  expect(codes).toEqual(Array(20).fill('SDP_NO_LISTENER'));
  expect((await requests()) - before).toBeLessThan(10);
});

test("a server on RDMA alone is reached at this host's own address", async ({ A, port }) => {
  const listener = await A.listen({ port, sdp: RDMA });
  expect((await visit(A, listener, { host: A.address, sdp: PATIENT }))[0].transport).toBe('rdma');
});

test('a server of direct dials alone holds the TCP port, and refuses there', async ({ A, B, port }) => {
  expect((await (await A.listen({ port, sdp: DIRECT })).state()).transports).toEqual(['rdma']);
  await expect(A.listen({ port, plain: true })).rejects.toMatchObject({ code: 'EADDRINUSE' });
  await expect(A.listen({ port, sdp: RDMA })).rejects.toMatchObject({ code: 'EADDRINUSE' });
  const { error } = await (await B.connect({ host: A.address, port, plain: true })).closed();
  expect(error.code).toBe('ECONNREFUSED');
});

const STRANGERS = {
  rping: (address, port) => ({
    server: `rping -s -a ${address} -p ${port}`,
    client: `rping -c -C 1 -a ${address} -p ${port}`,
  }),
  rstream: (address, port) => ({
    server: `rstream -b ${address} -p ${port} -S 64`,
    client: `rstream -s ${address} -p ${port} -S 64`,
  }),
};

test.for(Object.keys(STRANGERS))('%s as a client is turned away', async (name, { b, A, B, port }) => {
  const listener = await A.listen({ port });
  const { stdout, stderr } = await b.spawn(STRANGERS[name](A.address, port).client).exit();
  expect(stdout + stderr).toMatch(/REJECTED|refused|rpoll:/);
  expect((await visit(B, listener, { host: A.address, sdp: PATIENT }))[0].transport).toBe('rdma');
  expect(await listener.state()).toMatchObject({ accepted: 1 });
});

test.for(Object.keys(STRANGERS))(
  '%s as a server keeps a listener off RDMA, and a client passes it by',
  async (name, { a, A, B, port }) => {
    a.spawn(STRANGERS[name](A.address, port).server);
    await eventually(() => a.run('rdma resource show cm_id')).toMatch(new RegExp(`LISTEN.*:${port}\\b`));
    const fallbackReason = { code: 'SDP_RDMA_PORT_TAKEN' };
    for (const host of [undefined, A.address]) {
      await expect(A.listen({ host, port, sdp: RDMA })).rejects.toMatchObject({
        code: 'EADDRINUSE',
        syscall: 'listen',
        port,
        fallbackReason,
      });
      const listener = await A.listen({ host, port });
      expect((await listener.state()).transports).toEqual(['shm', 'tcp']);
      expect((await visit(B, listener, { host: A.address, plain: true }))[1]).toMatchObject({
        fallbackReason,
      });
      await listener.close();
    }
    const [client] = await visit(B, await A.listen({ port, plain: true }), { host: A.address, sdp: PATIENT });
    expect(client).toMatchObject(onTcp('SDP_NO_LISTENER'));
  },
);

test('a listener takes up RDMA once the program that had its port has gone', async ({ a, A, B, port }) => {
  const rping = a.spawn(`exec rping -s -p ${port}`);
  await eventually(() => a.run('rdma resource show cm_id')).toMatch(new RegExp(`LISTEN.*:${port}\\b`));
  const listener = await A.listen({ port });
  const transports = async () => (await listener.state()).transports;
  expect(await transports()).toEqual(['shm', 'tcp']);
  rping.kill('SIGKILL');
  await eventually(transports).toEqual(['shm', 'rdma', 'tcp']);
  await visit(B, listener, { host: A.address, sdp: RDMA });
  const [, server] = await visit(B, listener, { host: A.address, plain: true });
  expect(server.fallbackReason.code).toBe('SDP_CLIENT_USED_TCP');
});
