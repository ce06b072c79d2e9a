// What adapters.test.mjs leaves out: `npx vitest run --mode slow`.
import { FAMILIES, keepsContract, predictsConnections } from './support/adapters.mjs';
import { test } from './support/index.mjs';

test('the longest cases of the contract hold under every family', ({ a, b, shared, skip }) =>
  keepsContract({ a, b, shared, skip }));

test.for(FAMILIES)('doctor predicts the connections of %s', (name, { b, A, shared }) =>
  predictsConnections({ host: b, peer: A, shared }, name),
);
