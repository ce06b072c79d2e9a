// Devices that come and go.
import {
  eventually,
  exchange,
  expect,
  link,
  MiB,
  nextPort,
  PATIENT,
  RDMA,
  startProgram,
  test,
  visit,
} from './support/index.mjs';

const transportsOf = (listener) => async () => (await listener.state()).transports;

test('a program that starts with no device says so, then takes up a first and a second', async ({
  a,
  b,
  port,
  network,
}) => {
  await network.endKeptProcesses();
  await b.run('rdma link delete rxe0');
  const [A, B] = [a, b].map((host) => startProgram(host));
  const [theirs, ours] = await Promise.all([A.listen({ port }), B.listen({ port: nextPort() })]);
  expect(await B.devices()).toEqual([]);
  expect((await ours.state()).transports).toEqual(['shm', 'tcp']);
  const attempt = async () => (await visit(B, theirs, { host: A.address, sdp: PATIENT }))[0];
  const fallbackReason = { code: 'SDP_NO_DEVICE' };
  expect(await attempt()).toMatchObject({ transport: 'tcp', fallbackReason });
  const { error } = await (await B.connect({ host: A.address, port, sdp: RDMA })).closed();
  expect(error).toMatchObject({ code: 'ENODEV', fallbackReason });

  await b.run('rdma link add rxe0 type rxe netdev eth0');
  await eventually(transportsOf(ours)).toEqual(['shm', 'rdma', 'tcp']);
  await visit(A, ours, { host: B.address, sdp: RDMA });
  await eventually(attempt).toMatchObject({ transport: 'rdma' });

  const first = await link(A, B);
  await Promise.all([a, b].map((host) => host.run('rdma link add rxe1 type rxe netdev eth1')));
  const client = await B.connect({ host: a.second.address, port: first.port, sdp: RDMA });
  expect(await client.ready()).toMatchObject({ transport: 'rdma', local: { address: b.second.address } });
  const second = { client, server: await first.listener.accept() };
  await Promise.all([first, second].map((ends) => exchange(ends, MiB / 2)));
  const devices = await A.devices();
  expect(devices.map(({ name }) => name).sort()).toEqual(['rxe0', 'rxe1']);
  expect(devices.find(({ name }) => name === 'rxe1').ports[0].addresses).toContain(a.second.address);
});

test('a removed device gives ENETRESET, and its servers go on over TCP until it is back', async ({
  a,
  b,
  network,
}) => {
  await network.endKeptProcesses();
  // Soft-RoCE's removal waits for the program, and librdmacm never closes the last device.
  await a.run('rdma link add rxe1 type rxe netdev eth1');
  const [A, B] = [a, b].map((host) => startProgram(host));
  const sdp = { transports: ['rdma', 'tcp'] };
  const links = await Promise.all(['::', A.address].map((host) => link(A, B, { server: { host, sdp } })));
  await links[0].server.send(1000 * MiB);
  await links[0].client.received(100_000);
  await a.run('rdma link delete rxe0');
  for (const { listener, server } of links) {
    expect(await server.closed()).toMatchObject({ error: { code: 'ENETRESET' }, pendingWrites: 0 });
    await visit(B, listener, { host: A.address, sdp: { transports: ['tcp'] } });
  }
  const [wildcard, bound] = links.map(({ listener }) => transportsOf(listener));
  expect([await wildcard(), await bound()]).toEqual([['rdma', 'tcp'], ['tcp']]);

  await a.run('rdma link add rxe0 type rxe netdev eth0');
  await eventually(bound).toEqual(['rdma', 'tcp']);
  for (const { listener } of links) await visit(B, listener, { host: A.address, sdp: RDMA });

  for (const name of ['rxe0', 'rxe1']) a.spawn(['rdma', 'link', 'delete', name]);
  await eventually(wildcard).toEqual(['tcp']);
});
