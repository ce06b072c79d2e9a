// vitest's `test`, with the fixtures of test/rdma. README.md shows their use.
import { randomInt } from 'node:crypto';
import { test as base, inject } from 'vitest';
import { attach } from './hosts.mjs';

export { describe, expect } from 'vitest';

// Below the ephemeral range. The random start keeps a file clear of what the last one left in time-wait.
let lastPort = randomInt(10_000, 30_000);

/** A port that no other test in this file has had. */
export const nextPort = () => ++lastPort;

export function skipUnlessCI(skip, reason) {
  if (process.env.CI === 'true') throw new Error(`CI skips nothing: ${reason}`);
  skip(reason);
}

export const test = base.extend({
  hosts: [
    async ({ skip, task }, use) => {
      const rdma = inject('rdma');
      if (rdma.skip) skip(rdma.skip);
      const hosts = attach(rdma.layout);
      const { a, b } = hosts;
      await use(hosts);
      if (task.result?.state === 'fail') {
        for (const child of [...a.processes, ...b.processes])
          if (child.output) console.error(child.describe());
      }
      await Promise.all([a.killAll(), b.killAll()]);
      if (hosts.changed) await hosts.network.restore();
      hosts.detach();
    },
    { auto: true },
  ],
  a: ({ hosts }, use) => use(hosts.a),
  b: ({ hosts }, use) => use(hosts.b),
  shared: ({ hosts }, use) => use(hosts.shared),
  port: ({ hosts: _ }, use) => use(nextPort()),
  network: ({ hosts, skip }, use) => {
    if (!hosts.network)
      skipUnlessCI(skip, 'needs two hosts of its own, and SDP_TEST_ADDRESS names a real one');
    hosts.changed = true;
    return use(hosts.network);
  },
});
