// Two RDMA hosts, for use without vitest.
import { boot } from './boot.mjs';
import { Guest } from './guest.mjs';
import { Network } from './network.mjs';

export { whyUnavailable } from './boot.mjs';

/** Connects to hosts that `boot` has started, in this process or another. */
export function attach(layout) {
  const hosts = layout.hosts.map((facts) => new Guest(facts));
  const [a, b] = hosts;
  return {
    a,
    b,
    shared: layout.shared,
    network: layout.real ? undefined : new Network(hosts, layout),
    detach() {
      for (const host of hosts) host.detach();
    },
  };
}

/** Boots two hosts, passes `{ a, b, shared, network }` to `use`, and shuts them down after it. */
export async function withHosts(use, options) {
  const { layout, shutdown } = await boot(options);
  const hosts = attach(layout);
  try {
    return await use(hosts);
  } finally {
    hosts.detach();
    await shutdown();
  }
}
