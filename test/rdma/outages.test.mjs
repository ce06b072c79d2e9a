// With default options, a stream outlives its RDMA path. slow-outages.mjs has the longer outages.
import {
  dropRdma,
  eventually,
  exchange,
  expect,
  linkByDefault,
  MiB,
  meter,
  nextPort,
  PATIENT,
  sleep,
  testWithMoves as test,
} from './support/index.mjs';
import { addDevice, deleteDevice } from './support/outages.mjs';
import { expectMoved, expectOnTcp, expectWhole, startAfresh, startFleet } from './support/resume.mjs';

test('with RoCE blocked, 50 streams go on over TCP, and later go back', async ({ a, A, B, network: _ }) => {
  const fleet = await startFleet(A, B);
  const blocked = await dropRdma(a);
  await expectOnTcp(fleet);
  await blocked.stop();
  await expectMoved(fleet, 'rdma');
  await expectWhole(fleet);
});

test('50 streams survive five flaps in a row', async ({ A, B, network }) => {
  const fleet = await startFleet(A, B);
  // The longest outlasts the paths, and the others come before and while they return.
  for (const milliseconds of [300, 1500, 6000, 700, 2000]) {
    await network.setCable(false);
    await sleep(milliseconds);
    await network.setCable(true);
    await sleep(1000);
  }
  await eventually(() => fleet.both('progress'), 90_000).toEqual(Array(2).fill({ rdma: 50 }));
  await expectWhole(fleet, expect.any(Array));
});

test("50 streams go on over TCP while the server's device is deleted", async ({ a, b, network }) => {
  const fleet = await startFleet(...(await startAfresh({ a, b, network }, [a])));
  await deleteDevice(a);
  await expectOnTcp(fleet);
  await addDevice(a);
  await expectMoved(fleet, 'rdma');
  await expectWhole(fleet);
});

test("50 streams move to a second adapter when the first is lost with TCP's route", async ({
  a,
  b,
  network,
}) => {
  const fleet = await startFleet(...(await startAfresh({ a, b, network }, [a, b])));
  await network.setCable(false);
  await expectMoved(fleet, 'rdma');
  await expectWhole(fleet);
});

test('a move is told of, and needs neither the listener nor the event loop', async ({
  a,
  b,
  A,
  B,
  network: _,
}) => {
  const ends = await linkByDefault(A, B);
  const { listener, client, server } = ends;
  const { local, remote } = await client.state();
  await listener.close();
  await B.evaluate(({ require, program }) => {
    const channels = require('node:diagnostics_channel');
    program.told = new Promise((resolve) => {
      channels.subscribe('sdp-net:transportchange', function tell({ socket, ...change }) {
        channels.unsubscribe('sdp-net:transportchange', tell);
        resolve({ ...change, port: socket.localPort, transport: socket.transport });
      });
    });
  });
  const meters = await Promise.all([A, B].map(meter));
  await Promise.all([a, b].map((host) => dropRdma(host)));
  const writeAndBlock = ({ net, require }) => {
    const before = net.stats().movesToTcp;
    for (const end of require('./end.cjs').End.open) end.send(5000);
    const deadline = Date.now() + 60_000;
    const { blockFor } = require('../../support/block.cjs');
    while (net.stats().movesToTcp === before && Date.now() < deadline) blockFor(500);
    return net.stats().movesToTcp - before;
  };
  expect(await Promise.all([A, B].map((program) => program.evaluate(writeAndBlock)))).toEqual([1, 1]);

  await server.moved();
  expect(await server.received(5000)).toMatchObject({ sdp: { transport: 'tcp', moves: 1 } });
  const change = { from: 'rdma', to: 'tcp', port: local.port, transport: 'tcp' };
  expect(await B.evaluate(({ program }) => program.told)).toEqual(change);
  for (const risen of meters)
    expect(await risen()).toMatchObject({ movesToTcp: 1, movesToRdma: 0, established: { tcp: 0 } });
  expect(await B.evaluate(({ net }) => net.connections())).toMatchObject([
    { transport: 'tcp', localPort: local.port, remotePort: remote.port, sdp: { moves: 1 } },
  ]);
  const shown = await b.run([process.execPath, 'dist/cli/main.js', 'stat', '--timeout', 30]);
  expect(shown).toMatch(new RegExp(`tcp +established +\\S+:${local.port} .* 1\\n`));
  expect(shown).toMatch(/^Moves: \d+ to rdma, [1-9]\d* to tcp/m);
  await exchange(ends, MiB, { moves: ['rdma>tcp'] });
});

test("streams stay with their cluster's workers", async ({ a, B, network: _ }) => {
  const port = nextPort();
  const primary = a.node('test/rdma/support/echo-cluster.cjs', { args: [port, 'rr'] });
  await primary.next();
  const group = await B.connectInTurn(6, { host: a.address, port, sdp: PATIENT });
  await dropRdma(a);
  for (const state of await group.finish(100_000))
    expect(state).toMatchObject({
      transport: 'rdma',
      received: 100_000,
      intact: true,
      events: ['connect', 'end', 'close'],
    });
  primary.send('report');
  // The request for the key had a turn too.
  expect((await primary.next()).map((each) => each.length).toSorted()).toEqual([2, 4]);
});
