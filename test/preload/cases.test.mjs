import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { certificate, preloaded, runCases } from './support.mjs';

const { pem } = certificate();

/** Runs the cases of `file` under the preload, and compares what each saw with `expected(name)`. */
async function expectOnSdp(file, expected) {
  const results = await runCases(preloaded, file, pem);
  expect(Object.keys(results)).toEqual(Object.keys(require(`./programs/${file}`)));
  for (const [name, { seen, established }] of Object.entries(results)) {
    expect.soft(seen, name).toEqual(expected(name));
    expect.soft(established.shm, name).toBeGreaterThan(0);
    expect.soft(established.tcp, name).toBe(0);
  }
}

test.for(['tls.cjs', 'errors.cjs', 'last-writes.cjs'])(
  'the cases of %s see what they see on plain Node',
  async (file) => {
    const onTcp = await runCases(local.node.bind(local), file, pem);
    await expectOnSdp(file, (name) => onTcp[name].seen);
  },
);

// Not compared with TCP, where Node 20's HTTP/2 over TLS can miss the peer's going in mid-transfer.
test('both ends close when either is destroyed, at each stage of each HTTP', { timeout: 60_000 }, () =>
  expectOnSdp('aborts.cjs', (name) => ({
    stopped: true,
    responded: /response|download|exchange/.test(name),
  })),
);
