// `npm run bench`. docs/performance.md explains the method.
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { measureRow } from './against-net.mjs';
import { measureCrowd } from './crowd/measure.mjs';
import { startServer, stopAll } from './processes.mjs';
import { progressLine, tables } from './report.mjs';
import { ROWS, SWEEP } from './rows.mjs';
import { measureServices } from './services/measure.mjs';
import { measureStartUp } from './start-up.mjs';

const USAGE = `npm run bench -- [options]

  --parts LIST    some of: services, crowd, startup, net, sweep, rdma, resume, core (default: all that this machine can run)
  --only PATTERN  only the rows whose names match
  --rounds N      counted runs of each contender (default 5)
  --ms N          length of the shortest runs, which the others are multiples of (default 300)
  --out DIR       where results.json, results.md and the plots go (default .cache/bench)
  --listen ADDR   on one host: serve on this address of its RDMA interface
  --host ADDR     on another: measure net and sweep over RDMA, against that host`;
const DIRECTORY_PORT = 7471;

const text = { type: 'string' };
const { values: options } = parseArgs({
  options: {
    parts: text,
    only: { ...text, default: '' },
    rounds: { ...text, default: '5' },
    ms: { ...text, default: '300' },
    out: { ...text, default: '.cache/bench' },
    listen: text,
    host: text,
    help: { type: 'boolean' },
  },
});

async function listen(address) {
  const places = {};
  for (const flavour of ['sdp', 'preload', 'node']) places[flavour] = await startServer(flavour, address);
  const directory = net.createServer((socket) => socket.on('error', () => {}).end(JSON.stringify(places)));
  await once(directory.listen(DIRECTORY_PORT, address), 'listening');
  console.log(`On the other host, run: npm run bench -- --host ${address}`);
}

async function measure() {
  const { host } = options;
  const remote = host && { host, places: await json(net.connect(DIRECTORY_PORT, host)) };
  const wanted = (row) => new RegExp(options.only, 'i').test(row.name) && !(remote && (row.cpus || row.busy));
  const plan = { rounds: Number(options.rounds), milliseconds: Number(options.ms), remote, wanted };
  async function* againstNet(rows) {
    for (const row of rows.filter(wanted)) yield await measureRow(row, plan);
  }
  const parts = {
    services: () => measureServices(plan),
    crowd: () => measureCrowd(plan),
    startup: () => measureStartUp(plan),
    net: () => againstNet(ROWS),
    sweep: () => againstNet(SWEEP),
    core: async () => (await import('./core.mjs')).measureCore(),
    rdma: async () => (await import('./against-rdma.mjs')).measureRdma(plan),
    resume: async () => (await import('./resume.mjs')).measureResume(plan),
  };

  const machine = `${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}`;
  const results = { machine, rounds: plan.rounds, milliseconds: plan.milliseconds };
  for (const part of options.parts?.split(',') ?? (remote ? ['net', 'sweep'] : Object.keys(parts))) {
    if (!Object.hasOwn(parts, part)) throw new Error(`No part is called ${part}.\n${USAGE}`);
    results[part] = [];
    for await (const { lastRun, ...row } of await parts[part]()) {
      console.error(progressLine(row));
      results[part].push(row);
    }
  }

  mkdirSync(options.out, { recursive: true });
  const report = tables(results);
  writeFileSync(join(options.out, 'results.json'), `${JSON.stringify(results)}\n`);
  writeFileSync(join(options.out, 'results.md'), report);
  if (results.sweep?.length) await (await import('./plots.mjs')).writePlots(results.sweep, options.out);
  console.log(`\n${report}\nWritten to ${options.out}`);
}

if (options.help) console.log(USAGE);
else if (options.listen) await listen(options.listen);
else await measure().finally(stopAll);
