// Node starts slowly on a guest, so each test runs several scenarios on one pair of processes.
import { expect } from 'vitest';
import { test } from '../support/guests/index.mjs';
import * as busy from '../support/scenarios/busy.mjs';

async function runAll(scenarios, setting) {
  const both = busy.start({ transport: 'rdma', ...setting });
  for (const [name, scenario] of Object.entries(scenarios)) {
    await scenario(both).catch((cause) => Promise.reject(new Error(`not so: ${name}`, { cause })));
  }
  return both;
}

test('while JavaScript is blocked, all goes on that does on TCP', ({ a, b }) =>
  runAll(busy.asOnTcp, { a, b }));

test('so it does with directDial, where connects and keep-alive are ours too', async ({ a, b }) => {
  const { server } = await runAll(
    { ...busy.asOnTcp, ...busy.onSdp, ...busy.onRdma, 'keep-alive goes on': busy.keepAliveGoesOn },
    { a, b, env: busy.DIRECT_DIAL },
  );
  expect(await server.run(({ net }) => net.stats().takeovers)).toBeGreaterThan(0);
});

test('a takeover may be interrupted, and afterwards the thread sleeps', async ({ a, b }) => {
  const both = busy.start({ transport: 'rdma', a, b });
  for (const interrupt of Object.values(busy.interruptions)) await busy.loseNothing(both, interrupt, [2, 15]);
  await busy.idleThreadSleeps(both);
});
