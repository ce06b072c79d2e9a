// Boots the hosts once for all of test/rdma.
import { boot, whyUnavailable } from './boot.mjs';
import { attach } from './hosts.mjs';

export default async function setup(project) {
  const reason = whyUnavailable();
  if (reason) {
    const message = `The rdma suite (test/rdma) can't run: ${reason}`;
    if (process.env.CI === 'true') throw new Error(message);
    project.provide('rdma', { skip: message });
    // Printed last, where it is seen.
    return () => console.warn(`Skipped. ${message}`);
  }

  const { layout, shutdown } = await boot();
  project.provide('rdma', { layout });
  project.onTestsRerun(async () => {
    const { a, b, detach } = attach(layout);
    await Promise.all([a.refresh(), b.refresh()]).finally(detach);
  });
  return shutdown;
}
