// sdp-net compare: the user's own load test, with and without the preload.
import { randomUUID } from 'node:crypto';
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LOG_EVERY_MS } from '../../observe/traffic-log.js';
import { EXIT, parseCommand, parseNumber, splitAtProgram, UsageError } from '../arguments.js';
import { printJson, tell } from '../output.js';
import { preloadEnvironment } from '../run.js';
import { type Connections, readConnections } from './connections.js';
import { measure, type Run } from './measure.js';
import { type Result, show } from './report.js';
import { TICK_SECONDS } from './session.js';
import { compare } from './statistics.js';

/** Counting costs a little, so it has a run of its own. That also warms the caches for the rest. */
async function countTraffic(command: string[], env: NodeJS.ProcessEnv): Promise<Connections> {
  const directory = mkdtempSync(join(tmpdir(), 'sdp-net-compare-'));
  try {
    // The command's processes may run as any user. Only they are told the file's name, and nobody can list it.
    const log = join(directory, randomUUID());
    writeFileSync(log, '');
    chmodSync(log, 0o622);
    chmodSync(directory, 0o711);
    await measure(command, { ...env, SDP_NET_TRAFFIC_LOG: log }, 4 * LOG_EVERY_MS);
    return await readConnections(log);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

export async function main(args: string[]): Promise<number> {
  const [own, command] = splitAtProgram(args);
  const { values } = parseCommand(own, ['transports', 'rules', 'node-only', 'runs', 'json']);
  const runs = Math.floor(parseNumber('--runs', values.runs ?? '5', 2, 1000));
  const preloaded = preloadEnvironment(values);
  if (!command[0]) throw new UsageError('Expected a command to run');
  if (process.platform !== 'linux') {
    tell(`SDP needs Linux, and this is ${process.platform}`);
    return EXIT.failed;
  }
  // A program that loads sdp-net for itself is held to TCP.
  const plain = { ...process.env, SDP_DISABLE: '1' };

  tell('a first run with sdp-net, to count connections');
  const traffic = await countTraffic(command, preloaded);
  const without: Run[] = [];
  const withSdp: Run[] = [];
  for (let run = 1; run <= runs; run++) {
    tell(`run ${run} of ${runs} without sdp-net`);
    without.push(await measure(command, plain));
    tell(`run ${run} of ${runs} with sdp-net`);
    withSdp.push(await measure(command, preloaded));
  }

  const valuesOf = (side: Run[], field: keyof Run) => side.map((run) => run[field]);
  const time = compare(valuesOf(without, 'seconds'), valuesOf(withSdp, 'seconds'), 0.001);
  // User and system time are each cut to whole ticks.
  const cpu = compare(valuesOf(without, 'cpuSeconds'), valuesOf(withSdp, 'cpuSeconds'), 2 * TICK_SECONDS);
  const result: Result = { runs, time, cpu, ...traffic };
  if (values.json) printJson(result);
  else show(result);
  return EXIT.ok;
}
