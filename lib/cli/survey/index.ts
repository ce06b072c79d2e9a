// sdp-net survey: what a running system would gain, by the kernel's own counters.
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, parseCommand, parseSeconds, UsageError } from '../arguments.js';
import { requireAddon } from '../host/binding.js';
import { allPids, networksOf } from '../host/proc.js';
import { userNameOf } from '../host/programs.js';
import { printJson, tell } from '../output.js';
import { advise } from './advice.js';
import { findHops, type Sample, type Side } from './hops.js';
import { type Party, type Survey, show } from './report.js';
import { Sampler } from './sampler.js';

const CLOSINGS_EVERY_MS = 10;
const SHORTEST_PAUSE_MS = 50;
// On a host with very many sockets, sampling takes no more than about one part in this many of a core.
const PAUSE_FACTOR = 10;

function startSamplers(): Sampler[] {
  return networksOf(allPids()).flatMap((network) => {
    try {
      return new Sampler(network);
    } catch (error) {
      // Only root may enter another namespace, and its processes may have ended.
      if (network.namespace === '') throw error;
      return [];
    }
  });
}

function sampleAll(samplers: Sampler[]): void {
  const networks = networksOf(allPids());
  for (const sampler of samplers) {
    const { pids } = sampler.network;
    sampler.sample(networks.find((each) => each.pids.some((pid) => pids.includes(pid)))?.pids ?? []);
  }
}

async function watch(milliseconds: number): Promise<{ samples: Sample[]; seconds: number }> {
  const samplers = startSamplers();
  const start = performance.now();
  for (let sampleAt = start; performance.now() < start + milliseconds; await sleep(CLOSINGS_EVERY_MS)) {
    for (const sampler of samplers) sampler.takeClosings();
    const now = performance.now();
    if (now < sampleAt) continue;
    sampleAll(samplers);
    sampleAt = now + Math.max(SHORTEST_PAUSE_MS, PAUSE_FACTOR * (performance.now() - now));
  }
  sampleAll(samplers);
  const seconds = (performance.now() - start) / 1000;
  return {
    seconds,
    samples: samplers.map((each) => ({ ends: each.finish(), isOwn: each.network.namespace === '' })),
  };
}

const partyOf = ({ program, pids, address, sample }: Side): Party => ({
  program: program.name ?? null,
  user: program.uid === undefined ? null : userNameOf(program.uid),
  pids: [...pids].sort((a, b) => a - b),
  address,
  isLocal: sample !== undefined,
});

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseCommand(args, ['time', 'json']);
  if (positionals.length > 0) throw new UsageError(`Unexpected argument "${positionals[0]}"`);
  const milliseconds = parseSeconds('--time', values.time ?? '5');
  requireAddon('survey');
  if (!values.json) tell(`watching TCP for ${milliseconds / 1000} s`);
  const { samples, seconds } = await watch(milliseconds);
  const hops = advise(findHops(samples)).map((hop) => ({
    client: partyOf(hop.client),
    server: { ...partyOf(hop.server), port: hop.port },
    connections: hop.connections,
    bytesPerSecond: hop.bytes / seconds,
    messagesPerSecond: hop.messages / seconds,
    transport: hop.transport,
    note: hop.note,
    settings: hop.settings,
  }));
  const survey: Survey = { seconds, hops };
  if (values.json) printJson(survey);
  else show(survey);
  return EXIT.ok;
}
