// Devices and addresses that come and go.
import {
  DIRECT,
  eventually,
  exchange,
  expect,
  link,
  linkDirectly,
  MiB,
  nextPort,
  PATIENT,
  RDMA,
  startProgram,
  test,
  visit,
} from './support/index.mjs';
import { addSecondDevice } from './support/outages.mjs';

const transportsOf = (listener) => async () => (await listener.state()).transports;

/** The device on which a host has an RDMA listener for that address and port, if any. */
const listenerDevice = (host, address, port) => async () =>
  (await host.run('rdma resource show cm_id')).match(
    new RegExp(`link (\\w+).* LISTEN .*src-addr ${address}:${port} `),
  )?.[1];

test('listeners follow an address that is added, removed and added again', async ({
  a,
  A,
  B,
  network: _,
}) => {
  const address = '192.0.2.101';
  const change = (verb) => a.run(`ip address ${verb} ${address}/24 dev eth0`);
  async function expectReached(listener) {
    await eventually(listenerDevice(a, address, (await listener.state()).port)).toBe('rxe0');
    expect((await visit(B, listener, { host: address, sdp: PATIENT }))[0].transport).toBe('rdma');
  }
  const wildcard = await A.listen({ port: nextPort() });
  await change('add');
  await expectReached(wildcard);
  const bound = await A.listen({ port: nextPort(), host: address });
  await expectReached(bound);

  await change('del');
  await eventually(transportsOf(bound)).toEqual(['shm', 'tcp']);
  await visit(B, wildcard, { host: A.address, sdp: RDMA });
  await change('add');
  for (const listener of [wildcard, bound]) await expectReached(listener);
});

test('listeners follow a bond that fails over', async ({ a, b, network }) => {
  await network.endKeptProcesses();
  const [A, B] = [a, b].map((host) => startProgram(host));
  // Both of the bond's links lead to eth1. With fail_over_mac it changes its hardware address, as on InfiniBand.
  await a.run(['ip', '-batch', '-'], {
    input: `link add bridge0 arp off up type bridge
      link set eth1 master bridge0
      link add bond0 mtu 4200 type bond mode active-backup fail_over_mac active
      ${[0, 1].map((n) => `link add port${n} mtu 4200 master bridge0 up type veth peer name leg${n} mtu 4200\nlink set leg${n} master bond0`).join('\n')}
      link set bond0 up
      address add 203.0.113.1/24 dev bond0\n`,
  });
  await a.run('rdma link add rxe1 type rxe netdev bond0');
  await b.run('ip address replace 203.0.113.2/24 dev eth1 && rdma link add rxe1 type rxe netdev eth1');
  const host = '203.0.113.1';
  const listeners = [
    await A.listen({ port: nextPort() }),
    await A.listen({ port: nextPort(), host, sdp: { directDial: true } }),
  ];
  const ids = async () =>
    (await a.run('rdma resource show cm_id link rxe1/1')).match(/(?<=cm-idn )\d+(?=.* LISTEN .*203\.0)/g) ??
    [];
  await eventually(ids).toHaveLength(2);
  await B.connect({ host, port: (await listeners[1].state()).port, sdp: DIRECT });
  const open = await listeners[1].accept();
  const before = await ids();

  await a.run('ip link set bond0 type bond active_slave leg1');
  await b.run('ip neighbour flush dev eth1');
  await eventually(async () => (await ids()).filter((id) => !before.includes(id))).toHaveLength(2);
  for (const listener of listeners) {
    expect((await visit(B, listener, { host, sdp: PATIENT }))[0].transport).toBe('rdma');
  }
  // The old connection has lost its GID. It is idle, and must not be left waiting.
  expect((await open.closed()).error.code).toMatch(/^(ETIMEDOUT|ECONNRESET)$/);
});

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

test('a removed device gives a direct dial ENETRESET, and its servers go on over TCP until it is back', async ({
  a,
  b,
  network,
}) => {
  await network.endKeptProcesses();
  // Soft-RoCE's removal waits for the program, and librdmacm never closes the last device.
  await a.run('rdma link add rxe1 type rxe netdev eth1');
  const [A, B] = [a, b].map((host) => startProgram(host));
  const sdp = { transports: ['rdma', 'tcp'], directDial: true, resumeTimeout: 1000 };
  const links = await Promise.all(
    ['::', A.address].map((host) => linkDirectly(A, B, { server: { host, sdp } })),
  );
  await links[0].server.send(1000 * MiB);
  await links[0].client.received(100_000);
  await a.run('rdma link delete rxe0');
  for (const { listener, server } of links) {
    expect(await server.closed()).toMatchObject({ error: { code: 'ENETRESET' }, pendingWrites: 0 });
    await visit(B, listener, { host: A.address, sdp: { transports: ['tcp'] } });
  }
  const [wildcard, bound] = links.map(({ listener }) => transportsOf(listener));
  await eventually(bound).toEqual(['tcp']);
  expect(await wildcard()).toEqual(['rdma', 'tcp']);

  await a.run('rdma link add rxe0 type rxe netdev eth0');
  await eventually(bound).toEqual(['rdma', 'tcp']);
  for (const { listener } of links) await visit(B, listener, { host: A.address, sdp: RDMA });

  for (const name of ['rxe0', 'rxe1']) a.spawn(['rdma', 'link', 'delete', name]);
  await eventually(wildcard).toEqual(['tcp']);
});

test('a stream on one device does not hold up the removal of another', async ({ a, b, network }) => {
  await network.endKeptProcesses();
  await Promise.all([a, b].map(addSecondDevice));
  const ends = await link(startProgram(a), startProgram(b));
  await Promise.all([a, b].map((host) => host.run('rdma link delete rxe1')));
  await exchange(ends, 100_000);
});

test('an iWARP device that comes and goes under running servers works for those that ask', async ({
  a,
  b,
  network,
}) => {
  await network.endKeptProcesses();
  const [A, B] = [a, b].map((host) => startProgram(host));
  const [usual, asking] = await Promise.all(
    [undefined, DIRECT].map((sdp) => A.listen({ port: nextPort(), sdp })),
  );
  const host = a.second.address;
  await network.addIwarp(b);
  for (let round = 0; round < 2; round++) {
    await network.addIwarp(a);
    await eventually(listenerDevice(a, host, (await asking.state()).port)).toBe('siw0');
    const client = await B.connect({ host, port: (await asking.state()).port, sdp: DIRECT });
    const server = await asking.accept();
    expect(await client.ready()).toMatchObject({ transport: 'rdma' });
    expect((await visit(B, usual, { host, sdp: PATIENT }))[0].transport).toBe('tcp');

    await a.run('rdma link delete siw0');
    // The flush of its receives may overtake the news.
    expect((await server.closed()).error.code).toMatch(/^(ENETRESET|ECONNRESET)$/);
    expect((await client.closed()).error.code).toBe('ECONNRESET');
  }
});
