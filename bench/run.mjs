// `npm run bench`. docs/performance.md explains the method.
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { measureRow } from './against-net.mjs';
import { measurePrograms } from './backend/measure.mjs';
import { BACKEND, WORST_CASES } from './backend/rows.mjs';
import { measureCrowd } from './crowd/measure.mjs';
import { startServer, stopAll } from './processes.mjs';
import { progressLine, tables } from './report.mjs';
import { ROWS } from './rows.mjs';
import { measureServices } from './services/measure.mjs';
import { measureStartUp } from './start-up.mjs';

const USAGE = `npm run bench -- [options]

  --parts LIST    some of: backend, worst, services, net, crowd, startup (the default is these), rdma, resume, core
  --only PATTERN  only the rows whose names match
  --rounds N      counted runs of each contender (default 5)
  --ms N          length of a run (default 2000)
  --out DIR       where results.json, results.md and the plot go (default .cache/bench)
  --listen ADDR   on one host: serve on this address of its RDMA interface
  --host ADDR     on another: measure net over RDMA, against that host`;
const USUAL_PARTS = ['backend', 'worst', 'services', 'net', 'crowd', 'startup'];
const DIRECTORY_PORT = 7471;

const text = { type: 'string' };
const { values: options } = parseArgs({
  options: {
    parts: text,
    only: { ...text, default: '' },
    rounds: { ...text, default: '5' },
    ms: { ...text, default: '2000' },
    out: { ...text, default: '.cache/bench' },
    listen: text,
    host: text,
    help: { type: 'boolean' },
  },
});

async function listen(address) {
  const places = {};
  for (const flavour of ['sdp', 'node']) places[flavour] = await startServer(flavour, address);
  const directory = net.createServer((socket) => socket.on('error', () => {}).end(JSON.stringify(places)));
  await once(directory.listen(DIRECTORY_PORT, address), 'listening');
  console.log(`On the other host, run: npm run bench -- --host ${address}`);
}

async function measure() {
  const { host } = options;
  const remote = host && { host, places: await json(net.connect(DIRECTORY_PORT, host)) };
  const wanted = (row) => new RegExp(options.only, 'i').test(row.name);
  const plan = { rounds: Number(options.rounds), milliseconds: Number(options.ms), remote, wanted };
  async function* againstNet(rows) {
    for (const row of rows.filter(wanted)) yield await measureRow(row, plan);
  }
  const parts = {
    backend: () => measurePrograms(BACKEND, plan),
    worst: () => measurePrograms(WORST_CASES, plan),
    services: () => measureServices(plan),
    crowd: () => measureCrowd(plan),
    startup: () => measureStartUp(plan),
    net: () => againstNet(ROWS),
    core: async () => (await import('./core.mjs')).measureCore(),
    rdma: async () => (await import('./against-rdma.mjs')).measureRdma(plan),
    resume: async () => (await import('./resume.mjs')).measureResume(plan),
  };

  const machine = `${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}`;
  const results = { machine, rounds: plan.rounds, milliseconds: plan.milliseconds, parts: {} };
  for (const part of options.parts?.split(',') ?? (remote ? ['net'] : USUAL_PARTS)) {
    if (!Object.hasOwn(parts, part)) throw new Error(`No part is called ${part}.\n${USAGE}`);
    results.parts[part] = [];
    for await (const { lastRun, ...row } of await parts[part]()) {
      console.error(progressLine(row));
      results.parts[part].push(row);
    }
  }

  mkdirSync(options.out, { recursive: true });
  const report = tables(results);
  writeFileSync(join(options.out, 'results.json'), `${JSON.stringify(results)}\n`);
  writeFileSync(join(options.out, 'results.md'), report);
  const { backend } = results.parts;
  if (backend?.length)
    writeFileSync(join(options.out, 'backend.svg'), await (await import('./plots.mjs')).plotOf(backend));
  console.log(`\n${report}\nWritten to ${options.out}`);
}

if (options.help) console.log(USAGE);
else if (options.listen) await listen(options.listen);
else await measure().finally(stopAll);
