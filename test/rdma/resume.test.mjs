// A stream that was dialled directly outlives its path too, though it has no TCP connection to go on over.
import {
  dropRdma,
  eventually,
  exchange,
  expect,
  link,
  meter,
  NO_RESUME,
  startProgram,
  testWithMoves as test,
} from './support/index.mjs';
import { expectMoved, expectWhole, MORTAL, startAfresh, startFleet, stateOf } from './support/resume.mjs';

test('50 streams move to a second adapter, and on when that is deleted', async ({ a, b, network }) => {
  const [A, B] = await startAfresh({ a, b, network }, [a, b]);
  const fleet = await startFleet(A, B, MORTAL);
  await network.setCable(false);
  await expectMoved(fleet, 'rdma');
  await network.setCable(true);
  await b.run('rdma link delete rxe1');
  await expectMoved(fleet, 'rdma');
  await expectWhole(fleet);
});

test('in a pause, timeouts, keep-alive and destroy() work, and resumeTimeout ends it', async ({
  a,
  A,
  B,
  network: _,
}) => {
  const open = (sdp, options) => link(A, B, { sdp: { ...MORTAL, ...sdp }, ...options });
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

test('a server that is killed in a pause resets its stream', async ({ a, B, network: _ }) => {
  const victim = startProgram(a);
  const { client } = await link(victim, B, { sdp: MORTAL });
  const blocked = await dropRdma(a);
  await client.send(1000);
  await eventually(stateOf(client)).toBe('paused');
  victim.process.kill('SIGKILL');
  await victim.process.exit();
  await blocked.stop();
  // Well within resumeTimeout, which would give ETIMEDOUT.
  expect(await client.closed()).toMatchObject({ error: { code: 'ECONNRESET' } });
});
