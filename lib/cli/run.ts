// sdp-net run: a program under the preload and the library.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { isatty } from 'node:tty';
import { quoteForNodeOptions } from '../config/node-options.js';
import { rulesAt } from '../config/rules.js';
import { parseCommand, parseTransports, splitAtProgram, UsageError } from './arguments.js';
import { PRELOAD } from './host/settings.js';
import { findLibrary } from './library.js';
import { tell } from './output.js';
import { warningAboutPm2 } from './pm2-daemon.js';

const PASSED_ON = ['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'] as const;
const TYPED = ['SIGINT', 'SIGQUIT'] as const;
// A shell gives the same exit statuses.
const NOT_FOUND = 127;
const NOT_RUNNABLE = 126;

/** It goes last in each list, since a sanitizer's library must come first. */
function addLibrary(env: NodeJS.ProcessEnv): void {
  const library = findLibrary();
  // Where there is no library there is no addon either, and the preload says so.
  if (typeof library !== 'string') return;
  const append = (name: string, entry: string): void => {
    const entries = env[name]?.split(':').filter(Boolean) ?? [];
    if (!entries.includes(entry)) env[name] = [...entries, entry].join(':');
  };
  // The dynamic loader splits LD_PRELOAD at spaces and colons, and LD_LIBRARY_PATH at colons and semicolons.
  if (!/[ :]/.test(library)) append('LD_PRELOAD', library);
  else if (/[:;]/.test(library))
    tell(`only Node programs get SDP: the loader can't take the path ${library}`);
  else {
    append('LD_LIBRARY_PATH', dirname(library));
    append('LD_PRELOAD', basename(library));
  }
}

export function preloadEnvironment(values: {
  transports?: string;
  rules?: string;
  'node-only'?: boolean;
}): NodeJS.ProcessEnv {
  const preload = `--require ${quoteForNodeOptions(PRELOAD)}`;
  const env: NodeJS.ProcessEnv = { ...process.env };
  env.NODE_OPTIONS = `${env.NODE_OPTIONS ?? ''} ${preload}`.trim();
  if (!values['node-only']) addLibrary(env);
  const transports = parseTransports('--transports', values.transports);
  if (transports) env.SDP_TRANSPORTS = transports.join();
  if (values.rules !== undefined) {
    rulesAt(values.rules);
    env.SDP_RULES = resolve(values.rules);
  }
  return env;
}

export async function main(args: string[]): Promise<number> {
  const [own, [command, ...rest]] = splitAtProgram(args);
  const env = preloadEnvironment(parseCommand(own, ['transports', 'rules', 'node-only']).values);
  if (!command) throw new UsageError('Expected a command to run');
  const warning = warningAboutPm2([command, ...rest], PRELOAD);
  if (warning) tell(warning);

  const child = spawn(command, rest, { env, stdio: 'inherit' });
  for (const signal of PASSED_ON) process.on(signal, () => child.kill(signal));
  // A terminal signals the child itself, and many programs take a second Ctrl-C to mean "now".
  const onTerminal = [0, 1, 2].some(isatty);
  for (const signal of TYPED) process.on(signal, () => onTerminal || child.kill(signal));
  try {
    const [status, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return status ?? 128 + constants.signals[signal];
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
    tell(`${command}: ${missing ? 'command not found' : (error as Error).message}`);
    return missing ? NOT_FOUND : NOT_RUNNABLE;
  }
}
