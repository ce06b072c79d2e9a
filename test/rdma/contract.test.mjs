// The fabrics' contract suite and fault sweep (test/native/contract), where they need a guest.
import { expect, test } from '../support/guests/index.mjs';
import { buildNativeTests, runNativeTests } from './support/native-tests.mjs';

async function runSuite({ a, shared, skip }, suite, options) {
  await buildNativeTests({ shared, skip });
  return runNativeTests(a, shared, `-ts=${suite}`, options);
}

test('the verbs fabric keeps the contract', { timeout: 600_000 }, async ({ a, shared, skip }) => {
  const env = { SDP_TEST_ADDRESS: a.address };
  expect(await runSuite({ a, shared, skip }, 'verbs', { env })).toBeGreaterThan(10);
});

// `network` skips this where the hosts are not guests, whose settings alone may be changed.
test('shared memory survives strict overcommit', { timeout: 600_000 }, async ({
  a,
  shared,
  skip,
  network: _,
}) => {
  await a.run(`cd /proc/sys/vm
    echo $(($(awk '/Committed_AS/ { print $2 }' /proc/meminfo) + 400000)) > overcommit_kbytes
    echo 2 > overcommit_memory`);
  try {
    // An ordinary user can't take the memory that is kept for root, on which the guest's own processes run.
    const options = { env: { SDP_TEST_STRICT_OVERCOMMIT: '1' }, user: true };
    expect(await runSuite({ a, shared, skip }, 'overcommit', options)).toBe(3);
  } finally {
    await a.run('cd /proc/sys/vm; echo 0 > overcommit_memory; echo 50 > overcommit_ratio');
  }
});
