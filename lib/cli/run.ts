// sdp-net run: a program under the preload.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { resolve } from 'node:path';
import { isatty } from 'node:tty';
import { parseArgs } from 'node:util';
import { loadRules } from '../rules/index.js';
import { parseTransports, UsageError } from './arguments.js';
import { tell } from './output.js';

const options = { transports: { type: 'string', short: 't' }, rules: { type: 'string' } } as const;
const PASSED_ON = ['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'] as const;
const TYPED = ['SIGINT', 'SIGQUIT'] as const;
// As a shell's are.
const NOT_FOUND = 127;
const NOT_RUNNABLE = 126;

function environmentFor(args: string[]): NodeJS.ProcessEnv {
  const { values } = parseArgs({ args, options });
  const preload = `--require "${require.resolve('../register.js').replace(/["\\]/g, '\\$&')}"`;
  const env: NodeJS.ProcessEnv = { ...process.env };
  env.NODE_OPTIONS = `${env.NODE_OPTIONS ?? ''} ${preload}`.trim();
  const transports = parseTransports('--transports', values.transports);
  if (transports) env.SDP_TRANSPORTS = transports.join();
  if (values.rules !== undefined) {
    loadRules(values.rules);
    env.SDP_RULES = resolve(values.rules);
  }
  return env;
}

export async function main(args: string[]): Promise<number> {
  const { tokens } = parseArgs({ args, options, strict: false, tokens: true });
  const start = tokens.find(({ kind }) => kind === 'positional')?.index ?? args.length;
  const env = environmentFor(args.slice(0, start));
  const [command, ...rest] = args.slice(start);
  if (!command) throw new UsageError('Expected a command to run');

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
