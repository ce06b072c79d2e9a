#!/usr/bin/env node
import { EXIT, UsageError } from './arguments.js';
import { HELP, OVERVIEW } from './help.js';
import { describeError, print, tell } from './output.js';

type Name = keyof typeof HELP;

// Loaded on demand: the library reads its settings as it loads, and a bad one deserves a message, not a stack.
const COMMANDS: Record<Name, () => Promise<{ main(args: string[]): Promise<number> }>> = {
  doctor: () => import('./doctor/index.js'),
  bench: () => import('./bench.js'),
  cat: () => import('./cat.js'),
  survey: () => import('./survey/index.js'),
  stat: () => import('./stat/index.js'),
  capture: () => import('./capture.js'),
  run: () => import('./run.js'),
  library: () => import('./library.js'),
  compare: () => import('./compare/index.js'),
  explain: () => import('./explain.js'),
};

const MISTAKE = /^ERR_(PARSE_ARGS_|SDP_RULES|OUT_OF_RANGE|INVALID_ARG_)/;
const isCommand = (name = ''): name is Name => Object.hasOwn(COMMANDS, name);

function show(text: string): number {
  print(text);
  return EXIT.ok;
}

async function main([name, ...args]: string[]): Promise<number> {
  if (name === '--version' || name === '-v') return show(require('../../package.json').version);
  if (name === undefined || name === '--help' || name === '-h' || name === 'help') {
    return show(isCommand(args[0]) ? HELP[args[0]] : OVERVIEW);
  }
  if (!isCommand(name)) throw new UsageError(`Unknown command "${name}"`);
  // What follows the name of a program to start is that program's.
  const startsProgram = name === 'run' || name === 'compare';
  const own = startsProgram ? args.slice(0, 1) : args;
  if (own.includes('--help') || own.includes('-h')) return show(HELP[name]);
  if (['doctor', 'bench', 'cat'].includes(name)) await import('../platform/node-support.js');
  // The doctor has its own way to say it, and a program that is started will.
  if (name !== 'doctor' && !startsProgram) (await import('../config/warnings.js')).warnAboutVariables();
  return (await COMMANDS[name]()).main(args);
}

function report(error: NodeJS.ErrnoException): number {
  const misused = error instanceof UsageError || error.code?.startsWith('ERR_PARSE_ARGS_');
  if (!misused && !error.code) throw error;
  // parseArgs goes on to advise on `--`, which is seldom what was meant.
  tell(describeError(error).replace(/\. To specify a positional.*|\n.*/s, ''));
  const name = process.argv[2];
  if (misused) process.stderr.write(`Try: sdp-net ${isCommand(name) ? `${name} ` : ''}--help\n`);
  return misused || MISTAKE.test(error.code ?? '') ? EXIT.usage : EXIT.failed;
}

// A reader that has seen enough, such as head, needs no message.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  process.exit(error.code === 'EPIPE' ? EXIT.failed : report(error));
});

main(process.argv.slice(2))
  .catch(report)
  .then((status) => {
    process.exitCode = status;
  });
