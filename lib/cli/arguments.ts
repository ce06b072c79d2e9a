// What the commands share in reading their arguments.
import { isIPv6 } from 'node:net';
import { parseArgs } from 'node:util';
import { type Options, transportsFromText } from '../config/table.js';

export const EXIT = { ok: 0, failed: 1, usage: 2 } as const;

export class UsageError extends Error {}

export interface Address {
  host: string;
  port: number;
}

const FLAG = { type: 'boolean' } as const;
const TEXT = { type: 'string' } as const;

// An option has the same form in each command that takes it.
const OPTIONS = {
  interval: TEXT,
  json: FLAG,
  listen: { ...FLAG, short: 'l' },
  'node-only': FLAG,
  port: { ...TEXT, short: 'p' },
  program: TEXT,
  quiet: { ...FLAG, short: 'q' },
  rules: TEXT,
  runs: { ...TEXT, short: 'n' },
  server: FLAG,
  size: TEXT,
  time: TEXT,
  timeout: TEXT,
  to: TEXT,
  'to-transports': TEXT,
  totals: FLAG,
  transport: { ...TEXT, short: 't' },
  transports: { ...TEXT, short: 't' },
  verify: FLAG,
  watch: { ...FLAG, short: 'w' },
} as const;

type Known = typeof OPTIONS;

/** `names` are the options that the command takes. */
export function parseCommand<Name extends keyof Known>(args: string[], names: Name[]) {
  const options = Object.fromEntries(names.map((name) => [name, OPTIONS[name]]));
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  return {
    values: values as { [Each in Name]?: Known[Each] extends typeof FLAG ? boolean : string },
    positionals,
  };
}

/** The first word that is no option names a program to start, and all that follows is that program's. */
export function splitAtProgram(args: string[]): [own: string[], program: string[]] {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const start = tokens.find(({ kind }) => kind === 'positional')?.index ?? args.length;
  return [args.slice(0, start), args.slice(start)];
}

export function parseNumber(name: string, text: string, min: number, max: number): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new UsageError(`${name} must be a number from ${min} to ${max}, not "${text}"`);
}

const MAX_PID = 2 ** 22;

export const parsePids = (words: string[]): number[] =>
  words.map((pid) => Math.floor(parseNumber('A PID', pid, 1, MAX_PID)));

/** To milliseconds. */
export const parseSeconds = (name: string, text: string): number =>
  Math.round(1000 * parseNumber(name, text, 0.01, 3600));

/** HOST:PORT, [IPV6]:PORT, or a PORT alone, whose host is `otherwise`. To a listener, '' is every interface. */
export function parseAddress(text: string, otherwise = 'localhost'): Address {
  const [, bracketed, name, port] = /^(?:\[(.+)\]:|([^:[\]]*):)?(\d+)$/.exec(text) ?? [];
  if (!port || Number(port) > 65535 || (bracketed && !isIPv6(bracketed))) {
    throw new UsageError(`"${text}" is not an address such as 192.0.2.1:5000, [2001:db8::1]:5000 or 5000`);
  }
  return { host: bracketed || name || otherwise, port: Number(port) };
}

export function parseTransports(name: string, text?: string): Options['transports'] | undefined {
  return text === undefined ? undefined : transportsFromText(name, text);
}

export function atMostOne(positionals: string[]): string | undefined {
  if (positionals.length > 1) throw new UsageError(`Unexpected argument "${positionals[1]}"`);
  return positionals[0];
}

export function exactlyOne(positionals: string[], what: string): string {
  const only = atMostOne(positionals);
  if (only === undefined) throw new UsageError(`Expected ${what}`);
  return only;
}
