// test/net/differential.test.mjs, over RDMA. Both ends are on one host, since a script steps them together.
import { expectNoDifference, first } from '../net/differential/index.mjs';
import { test } from '../support/guests/index.mjs';

const count = Number(process.env.SCRIPTS ?? 100);

test(`${count} scripts from seed ${first} look the same`, { timeout: 120_000 + 2000 * count }, ({ a }) =>
  expectNoDifference('rdma', count, a),
);
