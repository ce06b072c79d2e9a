// A stream outlives its path. slow-resume.mjs has the longer outages, and the other combinations.
import {
  dropRdma,
  eventually,
  exchange,
  expect,
  link,
  MiB,
  meter,
  NO_RESUME,
  nextPort,
  startProgram,
  testWithMoves as test,
} from './support/index.mjs';
import { addDevice, deleteDevice } from './support/outages.mjs';
import {
  ANY_MOVES,
  expectMoved,
  expectWhole,
  linkWith,
  standbyLinks,
  startAfresh,
  startFleet,
  stateOf,
  WITH_TCP,
  WITHOUT_TCP,
} from './support/resume.mjs';

test('with RoCE blocked, 50 streams move to TCP, and later back', async ({ a, A, B, network: _ }) => {
  const fleet = await startFleet(A, B, WITH_TCP);
  const blocked = await dropRdma(a);
  await expectMoved(fleet, 'tcp');
  await blocked.stop();
  await expectMoved(fleet, 'rdma');
  await expectWhole(fleet);
});

test('50 streams move to a second adapter, and on when that is deleted', async ({ a, b, network }) => {
  const [A, B] = await startAfresh({ a, b, network }, [a, b]);
  const fleet = await startFleet(A, B, WITHOUT_TCP);
  await network.setCable(false);
  await expectMoved(fleet, 'rdma');
  await network.setCable(true);
  await b.run('rdma link delete rxe1');
  await expectMoved(fleet, 'rdma');
  await expectWhole(fleet);
});

test("50 streams wait while the server's device is deleted and added again", async ({ a, b, network }) => {
  const [A, B] = await startAfresh({ a, b, network }, [a]);
  const fleet = await startFleet(A, B, WITHOUT_TCP);
  await deleteDevice(a);
  await eventually(() => fleet.both('summary')).toEqual([{ paused: 50 }, { paused: 50 }]);
  await addDevice(a);
  await expectMoved(fleet, 'rdma');
  await expectWhole(fleet);
});

test('a move is told of, keeps the port, and needs neither the listener nor the event loop', async ({
  a,
  b,
  A,
  B,
  network: _,
}) => {
  const ends = await linkWith(a, A, B, WITH_TCP);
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
  await dropRdma(a);
  await client.send(100_000);
  const blockUntilMoved = ({ net, require }) => {
    const before = net.stats().movesToTcp;
    const deadline = Date.now() + 60_000;
    const { blockFor } = require('../../support/block.cjs');
    // Calls are rare, since each one keeps the background thread away for a moment.
    while (net.stats().movesToTcp === before && Date.now() < deadline) blockFor(500);
    return net.stats().movesToTcp - before;
  };
  expect(await Promise.all([A, B].map((program) => program.evaluate(blockUntilMoved)))).toEqual([1, 1]);

  expect(await server.received(100_000)).toMatchObject({ sdp: { transport: 'tcp', moves: 1 } });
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
  await expect(B.listen({ plain: true, port: local.port })).rejects.toMatchObject({ code: 'EADDRINUSE' });
  await exchange(ends, MiB, { moves: ['rdma>tcp'] });
  expect(await listener.state()).toMatchObject({ accepted: 1 });
});

test('in a pause, timeouts, keep-alive and destroy() work, and resumeTimeout ends it', async ({
  a,
  A,
  B,
  network: _,
}) => {
  const open = (sdp, options) => link(A, B, { sdp: { ...WITHOUT_TCP, ...sdp }, ...options });
  const [never, refused, brief] = [
    await open(NO_RESUME),
    await open({}, { server: { sdp: NO_RESUME } }),
    await open({ resumeTimeout: 1500 }),
  ];
  const [destroyed, timed, probed] = [await open(), await open(), await open()];
  const risen = await meter(B);
  const blocked = await dropRdma(a);
  await probed.client.call('setKeepAlive', true, 1000);
  for (const { client } of [never, refused, brief, destroyed, timed]) await client.send(100_000);
  for (const { client } of [never, refused, brief])
    expect(await client.closed()).toMatchObject({
      error: { code: 'ETIMEDOUT' },
      pendingWrites: 0,
      moves: [],
    });
  expect(await risen()).toMatchObject({ resumeTimeouts: 1 });

  for (const { client } of [destroyed, timed, probed]) await eventually(stateOf(client)).toBe('paused');
  await destroyed.client.call('resetAndDestroy');
  expect(await destroyed.client.closed()).toMatchObject({ events: ['connect', 'close'], pendingWrites: 0 });
  await timed.client.call('setTimeout', 100);
  await eventually(() => timed.client.state()).toMatchObject({ events: ['connect', 'timeout'] });
  await timed.client.call('setTimeout', 0);

  await blocked.stop();
  await exchange(probed, 100_000, { moves: ['rdma>rdma'] });
  expect(await timed.server.received(100_000)).toMatchObject({ intact: true, moves: ['rdma>rdma'] });
  await destroyed.server.send(1);
  expect(await destroyed.server.closed()).toMatchObject({ error: { code: 'ECONNRESET' }, received: 0 });
});

test('a killed server resets its streams on TCP and in a pause, and its successor gets no byte', async ({
  a,
  B,
  network: _,
}) => {
  const victim = startProgram(a);
  const [onTcp, paused] = [
    await linkWith(a, victim, B, WITH_TCP),
    await link(victim, B, { sdp: WITHOUT_TCP }),
  ];
  const blocked = await dropRdma(a);
  for (const { client } of [onTcp, paused]) await client.send(1000);
  await onTcp.client.moved();
  await eventually(stateOf(paused.client)).toBe('paused');
  victim.process.kill('SIGKILL');
  // Well within resumeTimeout, which would give ETIMEDOUT.
  expect(await onTcp.client.closed()).toMatchObject({ error: { code: 'ECONNRESET' } });
  const A = startProgram(a, { keep: 'resident' });
  const successors = await Promise.all([onTcp, paused].map(({ port }) => A.listen({ plain: true, port })));
  await blocked.stop();
  expect(await paused.client.closed()).toMatchObject({ error: { code: 'ECONNRESET' } });
  for (const successor of successors) expect(await successor.state()).toMatchObject({ accepted: 0 });
  await A.reset();
});

test("streams stay with their cluster's workers, whose programs see no link", async ({
  a,
  B,
  network: _,
}) => {
  const port = nextPort();
  const primary = a.node('test/rdma/support/echo-cluster.cjs', { args: [port, 'rr'] });
  await primary.next();
  const group = await B.connectInTurn(6, { host: a.address, port, sdp: WITH_TCP });
  await standbyLinks(a, 2);
  await dropRdma(a);
  for (const state of await group.finish(100_000))
    expect(state).toMatchObject({ transport: 'rdma', received: 100_000, intact: true, moves: ANY_MOVES });
  primary.send('report');
  const seen = await primary.next();
  expect(seen.flat()).toEqual(Array(6).fill('rdma>tcp'));
  expect(seen.map((each) => each.length > 0)).toEqual([true, true]);
});
