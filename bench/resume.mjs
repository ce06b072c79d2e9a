// How long 50 streams pause when their path fails, and how soon a killed peer is noticed, on Soft-RoCE.
// Times are taken on this machine, as the guests report each moment, and are those of the slower end.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  addDevice,
  addSecondDevice,
  deleteDevice,
  dropRdma,
  launchFleet,
} from '../test/rdma/support/outages.mjs';
import { startProgram } from '../test/rdma/support/program.mjs';
import { whyUnavailable, withHosts } from '../test/support/guests/hosts.mjs';
import { spread } from './measure.mjs';

// Soft-RoCE reads a retryCount of 7 as endless. An emulated host may need longer than the usual fallbackDelay.
const WITH_TCP = { transports: ['rdma', 'tcp'], retryCount: 6, fallbackDelay: 60_000 };
const WITHOUT_TCP = { ...WITH_TCP, transports: ['rdma'] };
const LONGEST_RUN_MS = 180_000;

async function timeUntil(pending, expected) {
  const start = performance.now();
  for (const summary of await pending) {
    const wrong = Object.keys(summary).filter((state) => state !== expected && state !== 'paused');
    if (wrong.length > 0) throw new Error(`Not all ${expected}: ${JSON.stringify(summary)}`);
  }
  return performance.now() - start;
}

const untilMoved = (fleet, transport) => timeUntil(fleet.both('moved', transport), transport);

async function fromFailure(fleet, cut, transport) {
  const failing = Promise.race([fleet.client.failing(), fleet.server.failing()]);
  const [pause] = await Promise.all([failing.then(() => untilMoved(fleet, transport)), cut()]);
  return pause;
}

async function afterDeletion(fleet, host) {
  await deleteDevice(host);
  await sleep(1000);
  await addDevice(host);
  return untilMoved(fleet, 'rdma');
}

// A killed peer's queue pairs are quiet, so that only its disconnect can tell.
const killed = (role, name, sdp) => ({
  name: `The ${role} killed, ${name}`,
  from: 'the kill',
  sdp,
  // As on TCP, an end that has had the peer's FIN hears no more.
  kinds: ['copying'],
  async run(fleet, _, programs) {
    await fleet.both('stopFlow');
    await sleep(500);
    const broken = fleet[role === 'server' ? 'client' : 'server'].broken();
    programs[role].process.kill('SIGKILL');
    return timeUntil(Promise.all([broken]), 'ECONNRESET');
  },
});

const SCENARIOS = [
  {
    name: 'Link down for 20 s',
    from: 'its return',
    sdp: WITHOUT_TCP,
    async run(fleet, { network }) {
      await network.setCable(false);
      await sleep(20_000);
      await network.setCable(true);
      return untilMoved(fleet, 'rdma');
    },
  },
  ...Object.entries({ Server: 'a', Client: 'b' }).map(([role, host]) => ({
    name: `${role}'s device deleted and added`,
    from: 'its return',
    sdp: WITHOUT_TCP,
    secondDeviceOn: [host],
    run: (fleet, hosts) => afterDeletion(fleet, hosts[host]),
  })),
  ...[
    {
      name: 'RoCE blocked, TCP passes',
      from: 'the first failure',
      sdp: WITH_TCP,
      run: (fleet, { a }) => fromFailure(fleet, () => dropRdma(a), 'tcp'),
    },
    {
      name: 'One of two adapters lost',
      from: 'the first failure',
      sdp: WITHOUT_TCP,
      secondDeviceOn: ['a', 'b'],
      run: (fleet, { network }) => fromFailure(fleet, () => network.setCable(false), 'rdma'),
    },
  ].flatMap((row) => [row, { ...row, name: `${row.name}: one stream`, count: 1, kinds: ['copying'] }]),
  ...['server', 'client'].flatMap((role) =>
    Object.entries({
      'resumeTimeout 0': { ...WITH_TCP, resumeTimeout: 0 },
      'TCP allowed': WITH_TCP,
      'TCP not allowed': WITHOUT_TCP,
    }).map(([name, sdp]) => killed(role, name, sdp)),
  ),
];

async function runOnce({ sdp, count, kinds, secondDeviceOn = [], run }, hosts, port) {
  await Promise.all(secondDeviceOn.map((name) => addSecondDevice(hosts[name])));
  const programs = { server: startProgram(hosts.a), client: startProgram(hosts.b) };
  const fleet = await launchFleet(programs.server, programs.client, { port, sdp, count, kinds });
  // Small and frequent, so that the queue pairs all fail at about the same time.
  await fleet.both('flow', 250, 100);
  await fleet.both('progress');
  await sleep(1000);
  await fleet.both('mark');
  return run(fleet, hosts, programs);
}

async function measure(hosts, { rounds, wanted }) {
  const rows = [];
  let port = 20_000;
  for (const scenario of SCENARIOS.filter(wanted)) {
    const times = [];
    while (times.length < rounds) {
      port += 5;
      // Ending the programs fails the run.
      const watchdog = setTimeout(() => hosts.network.endKeptProcesses(), LONGEST_RUN_MS);
      times.push(await runOnce(scenario, hosts, port).finally(() => clearTimeout(watchdog)));
      await hosts.network.restore();
    }
    console.error(`Measured ${scenario.name}.`);
    const { name, from } = scenario;
    rows.push({ name, from, unit: 'ms', contenders: { 'sdp-net': spread(times) } });
  }
  return rows;
}

export async function measureResume(plan) {
  const why = whyUnavailable();
  if (why) console.error(`Skipped Soft-RoCE: ${why}`);
  return why ? [] : withHosts((hosts) => measure(hosts, plan));
}
