// Seeded random scripts run over node:net and over sdp-net on shm, and the two must look the same.
//   SCRIPTS=5000 runs more of them, and SEED=1234 SCRIPTS=1 replays one.
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { compareOn, expectNoDifference, first } from './differential/index.mjs';

const count = Number(process.env.SCRIPTS ?? 400);

test(`${count} scripts from seed ${first} look the same`, { timeout: 30_000 + 100 * count }, () =>
  expectNoDifference('shm', count),
);

test('a client that closes where it should reset is noticed', async () => {
  const { difference } = await compareOn(local, { first: 1, count: 400, transport: 'shm', faulty: true });
  expect(JSON.stringify(difference.script)).toContain('resetAndDestroy');
  expect(difference.expected.server.join()).toContain('ECONNRESET');
});
