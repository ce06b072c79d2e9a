// Whichever of its own system calls or allocations fails, the library costs the program no byte.
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { LIBRARY, program } from './support.mjs';

async function run(env) {
  const LD_PRELOAD = `${LIBRARY} ${program('failing.so')}`;
  const { status, stdout, stderr } = await local
    .spawn([program('exchange')], { env: { LD_PRELOAD, ...env } })
    .exit();
  expect({ status, stderr }, JSON.stringify(env)).toEqual({ status: 0, stderr: '' });
  const [wasOffTcp, report] = stdout.trim().split('\n').map(JSON.parse);
  return { wasOffTcp, ...report };
}

test.for([
  ['once', {}],
  ['from then on', { FAIL_ONWARD: 1 }],
])('each call fails in turn, %s', { timeout: 180_000 }, async ([, env]) => {
  const failed = new Set();
  let joins = 0;
  for (let call = 1, calls = Number.POSITIVE_INFINITY; call <= calls; call++) {
    expect(call).toBeLessThan(1000);
    const result = await run({ FAIL_FROM: call, ...env });
    failed.add(result.failed);
    if (result.wasOffTcp) joins++;
    if (!result.failed && result.wasOffTcp) calls = result.calls;
  }
  expect(joins).toBeGreaterThan(0);
  expect([...failed]).toEqual(expect.arrayContaining(['mmap64', 'getrandom', 'pthread_create', 'epoll_ctl']));
});
