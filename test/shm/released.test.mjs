import { beforeAll, test } from 'vitest';
import { local, released } from '../support/index.mjs';
import { tradeWithReleased } from '../support/scenarios/released.mjs';

let root;
beforeAll(async () => {
  root = await released();
}, 600_000);

test.for(['client', 'server'])('a released %s streams both ways, over TCP', (role) =>
  tradeWithReleased(root, role, 'tcp', local, local),
);
