// One run of the user's command.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { codedError } from '../../platform/errors.js';
import { Session } from './session.js';

export interface Run {
  seconds: number;
  cpuSeconds: number;
}

const SAMPLE_EVERY_MS = 50;
const GRACE_MS = 5000;
const INTERRUPTIONS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

const failure = (message: string): Error => codedError('ERR_SDP_COMPARE', message);

/** A server that stayed would answer the next run, which is of the other kind. */
async function end(session: Session): Promise<void> {
  for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
    const deadline = performance.now() + GRACE_MS;
    if (!session.signal(signal)) return;
    while (session.signal(0) && performance.now() < deadline) await sleep(10);
  }
}

/** What the command leaves running is ended after `lingerMs`. Its output goes to standard error. */
export async function measure(
  [program = '', ...args]: string[],
  env: NodeJS.ProcessEnv,
  lingerMs = 0,
): Promise<Run> {
  let session: Session | undefined;
  let interrupted = false;
  // In a session of its own, the command gets nothing from the terminal.
  const interrupt = (signal: NodeJS.Signals): void => {
    session?.signal(interrupted ? 'SIGKILL' : signal);
    interrupted = true;
  };
  for (const signal of INTERRUPTIONS) process.on(signal, interrupt);
  const sampling = setInterval(() => session?.sample(), SAMPLE_EVERY_MS);
  try {
    const began = performance.now();
    const child = spawn(program, args, { env, stdio: ['ignore', 2, 2], detached: true });
    if (child.pid === undefined) {
      const [error] = await once(child, 'error');
      throw failure(`${program}: ${error.code === 'ENOENT' ? 'command not found' : error.message}`);
    }
    session = new Session(child.pid);
    const [status, signal] = await once(child, 'exit');
    const run = { seconds: (performance.now() - began) / 1000, cpuSeconds: session.cpuSeconds() };
    await sleep(lingerMs);
    await end(session);
    if (interrupted) throw failure('Interrupted');
    if (status === 0) return run;
    throw failure(`The command ended with ${signal ?? `status ${status}`}, so nothing is compared`);
  } finally {
    clearInterval(sampling);
    for (const signal of INTERRUPTIONS) process.off(signal, interrupt);
  }
}
