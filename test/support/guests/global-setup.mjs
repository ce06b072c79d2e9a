// Boots the hosts once for all of test/rdma.
import fs from 'node:fs';
import { boot, whyUnavailable } from './boot.mjs';
import { attach } from './hosts.mjs';

async function freshen(layout) {
  const { a, b, network, detach } = attach(layout);
  await Promise.all([a, b].map((host) => host.killAll({ keptToo: true }).then(() => host.refresh())));
  await network?.restore();
  detach();
}

async function borrow(file) {
  const layout = JSON.parse(fs.readFileSync(file, 'utf8'));
  await freshen(layout);
  return { layout };
}

export default async function setup(project) {
  const reason = whyUnavailable();
  if (reason) {
    const message = `The rdma suite (test/rdma) can't run: ${reason}`;
    if (process.env.CI === 'true') throw new Error(message);
    project.provide('rdma', { skip: message });
    // Printed last, where it is seen.
    return () => console.warn(`Skipped. ${message}`);
  }

  const { layout, shutdown } = await (process.env.SDP_TEST_HOSTS
    ? borrow(process.env.SDP_TEST_HOSTS)
    : boot());
  project.provide('rdma', { layout });
  project.onTestsRerun(() => freshen(layout));
  return shutdown;
}
