// How long 50 streams with default options pause when their path fails, and how soon they return, on Soft-RoCE.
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

const LONGEST_RUN_MS = 180_000;

async function timeUntil(pending, expected) {
  const start = performance.now();
  for (const summary of await pending) {
    const wrong = Object.keys(summary).filter((state) => state !== expected);
    if (wrong.length > 0) throw new Error(`Not all ${expected}: ${JSON.stringify(summary)}`);
  }
  return performance.now() - start;
}

const untilMoved = (fleet, transport) => timeUntil(fleet.both('moved', transport), transport);

/** The time until every stream has delivered a write that was made after the cut. */
async function untilFlowing(fleet, cut) {
  await fleet.both('stopFlow');
  await sleep(500);
  await cut();
  const start = performance.now();
  const flowing = fleet.both('progress');
  await fleet.both('flow', 250, 100);
  for (const summary of await flowing) {
    if (Object.keys(summary).some((state) => state !== 'rdma' && state !== 'tcp'))
      throw new Error(`Streams broke: ${JSON.stringify(summary)}`);
  }
  return performance.now() - start;
}

async function untilBack(fleet, cut, mend) {
  await cut();
  await sleep(10_000);
  await fleet.both('mark');
  await mend();
  return untilMoved(fleet, 'rdma');
}

const SCENARIOS = [
  { name: 'No failure', from: 'a write, until it arrives', run: (fleet) => untilFlowing(fleet, () => {}) },
  {
    name: 'RoCE blocked, TCP passes',
    from: 'a write, until it arrives',
    run: (fleet, { a }) => untilFlowing(fleet, () => dropRdma(a)),
  },
  {
    name: "One of two adapters lost, with TCP's route",
    from: 'a write, until it arrives',
    secondDeviceOn: ['a', 'b'],
    run: (fleet, { network }) => untilFlowing(fleet, () => network.setCable(false)),
  },
  {
    name: 'Link down for 10 s',
    from: 'its return, until on RDMA',
    run: (fleet, { network }) =>
      untilBack(
        fleet,
        () => network.setCable(false),
        () => network.setCable(true),
      ),
  },
  {
    name: "Server's device deleted for 10 s",
    from: 'its return, until on RDMA',
    secondDeviceOn: ['a'],
    run: (fleet, { a }) =>
      untilBack(
        fleet,
        () => deleteDevice(a),
        () => addDevice(a),
      ),
  },
];

async function runOnce({ secondDeviceOn = [], run }, hosts, port) {
  await Promise.all(secondDeviceOn.map((name) => addSecondDevice(hosts[name])));
  const programs = { server: startProgram(hosts.a), client: startProgram(hosts.b) };
  const fleet = await launchFleet(programs.server, programs.client, { port });
  // Small and frequent, so that the queue pairs all fail at about the same time.
  await fleet.both('flow', 250, 100);
  await fleet.both('progress');
  await sleep(1000);
  await fleet.both('mark');
  return run(fleet, hosts);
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
