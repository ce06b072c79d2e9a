// Hard conditions for a row. Each gives `under`, a command that runs each process, and `end()`.
import { existsSync, mkdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { start } from '../processes.mjs';

export const oneCore = () => ({ under: ['taskset', '-c', '0'], end() {} });

/** A process for each core that only computes. It ends with this one, or after ten minutes. */
export function busyCores() {
  const spin =
    'for (const [end, parent] = [Date.now() + 6e5, process.ppid]; Date.now() < end && process.ppid === parent; ) for (let i = 0; i < 1e8; i++);';
  const hogs = Array.from({ length: availableParallelism() }, () => start(['-e', spin]));
  return { under: [], end: () => Promise.all(hogs.map((hog) => hog.stop())) };
}

/** As `docker run --cpus 1` does it. It needs root. */
export function cpuQuota() {
  const isVersion2 = existsSync('/sys/fs/cgroup/cgroup.controllers');
  const group = `/sys/fs/cgroup/${isVersion2 ? '' : 'cpu/'}sdp-net-bench-${process.pid}`;
  mkdirSync(group);
  writeFileSync(`${group}/${isVersion2 ? 'cpu.max' : 'cpu.cfs_quota_us'}`, '100000');
  return {
    under: ['sh', '-c', `echo $$ >${group}/cgroup.procs && exec "$@"`, 'sh'],
    end: () => rmdirSync(group),
  };
}
