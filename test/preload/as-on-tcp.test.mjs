// Programs run on plain Node and under the preload, and must see the same.
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { certificate, preloaded, runCases } from './support.mjs';

const { pem } = certificate();

test.for(['tls.cjs', 'errors.cjs', 'aborts.cjs'])(
  'the cases of %s go as on TCP',
  { timeout: 90_000 },
  async (file) => {
    const [onTcp, onSdp] = await Promise.all([
      runCases(local.node, file, pem),
      runCases(preloaded, file, pem),
    ]);
    expect(Object.keys(onSdp)).toEqual(Object.keys(require(`./programs/${file}`)));
    for (const [name, { seen, established }] of Object.entries(onSdp)) {
      expect.soft(seen, name).toEqual(onTcp[name].seen);
      expect.soft(established.shm, name).toBeGreaterThan(0);
      expect.soft(established.tcp, name).toBe(0);
    }
  },
);
