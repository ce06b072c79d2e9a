// Unchanged programs with sdp-net, against the same on TCP and on Unix sockets.
import { readFileSync } from 'node:fs';
import { alternate, figuresOf } from '../measure.mjs';
import { cpuQuota } from './conditions.mjs';
import { Deployment } from './deployment.mjs';

// V8 takes seconds to optimise a server.
const WARM_UP_ROUNDS = 2;

function segmentsSent() {
  const [names, values] = readFileSync('/proc/net/snmp', 'latin1').match(/^Tcp:.*/gm);
  return Number(values.split(' ')[names.split(' ').indexOf('OutSegs')]);
}

async function timed(deployment, load, length) {
  const before = [deployment.cpuMicroseconds(), segmentsSent()];
  const { count, seconds, p99 } = await load(length);
  const [cpu, segments] = [deployment.cpuMicroseconds(), segmentsSent()].map(
    (now, at) => (now - before[at]) / count,
  );
  return { speed: count / seconds, cpu, segments, ...(p99 && { p99 }) };
}

async function measureRow({ name, start, onTcp, unix, condition }, { rounds, milliseconds }) {
  const { under, end } = condition?.() ?? {};
  const deployments = ['ours', 'peer', ...(unix ? ['unix'] : [])].map((kind) => new Deployment(kind, under));
  try {
    const contenders = {};
    for (const deployment of deployments) {
      const load = await start(deployment);
      contenders[deployment.kind] = () => timed(deployment, load, milliseconds / 1000);
    }
    const runs = await alternate(contenders, rounds, WARM_UP_ROUNDS);
    const figures = figuresOf(runs);
    if (figures.segments.ratio.median > onTcp) throw new Error(`${name} has stayed on TCP`);
    const rival = unix && {
      name: 'Unix sockets',
      ratio: figuresOf({ ours: runs.unix, peer: runs.peer }).speed.ratio,
    };
    return { name, unit: '/s', figures, ...(rival && { rival }) };
  } finally {
    for (const deployment of deployments) await deployment.stop();
    await end?.();
  }
}

export async function* measurePrograms(rows, plan) {
  for (const row of rows.filter(plan.wanted)) {
    if (row.condition === cpuQuota && process.getuid() !== 0)
      console.error(`Skipped ${row.name}, which needs root.`);
    else yield await measureRow(row, plan);
  }
}
