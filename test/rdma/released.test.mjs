import { beforeAll } from 'vitest';
import { released } from '../support/index.mjs';
import { tradeWithReleased } from '../support/scenarios/released.mjs';
import { expect, PATIENT, startProgram, test, visit } from './support/index.mjs';

let root;
beforeAll(async () => {
  root = await released();
}, 600_000);

test.for(['client', 'server'])('with directDial, a released %s streams both ways', async (role, { a, b }) => {
  await Promise.all([a.refresh(), b.refresh()]);
  await tradeWithReleased(root, role, 'rdma', a, b);
});

test('with default options, a released client or server connects over TCP', async ({ a, B, port }) => {
  await a.refresh();
  // The variable would point the release at this build's addon.
  const old = startProgram(a, { env: { SDP_TEST_PACKAGE: root }, under: ['env', '-u', 'SDP_NET_PREBUILD'] });
  const toOld = await visit(B, await old.listen({ port }), { host: a.address, sdp: PATIENT });
  const fromOld = await visit(old, await B.listen({ port }), { host: B.address, sdp: PATIENT });
  expect([...toOld, ...fromOld].map(({ transport }) => transport)).toEqual(Array(4).fill('tcp'));
});
