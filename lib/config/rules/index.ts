// Rule files, which choose the transport by role, program, address and port. See docs/rules.md.
import { closeSync, openSync, readSync } from 'node:fs';
import { parseJava } from './java.js';
import { parseLibsdp } from './libsdp.js';
import {
  BadLine,
  expected,
  plainAddress,
  printable,
  type Role,
  type Rule,
  type Test,
  type Use,
} from './rule.js';

export type { Role, Use };

export interface Query {
  role: Role;
  /** A client's destination or a server's bound address. A name fits only rules for any host. */
  address: string;
  port: number;
  /** Of a server that listens on every address because it was given none. */
  namesNoHost?: boolean;
  programs: readonly string[];
}

export interface Decision {
  use: Use;
  /** The line that decided, if one did. Its text is safe to print. */
  rule?: { line: number; text: string };
}

export interface Rules {
  match(query: Query): Decision;
}

const MAX_BYTES = 1024 * 1024;

function rulesError(where: string, cause: string): Error {
  return Object.assign(new Error(printable(`Rule file ${where}: ${cause}`)), { code: 'ERR_SDP_RULES' });
}

/** Counts what it reads, since a pipe or a device has no size to ask for. */
function readText(path: string): string {
  const bytes = Buffer.allocUnsafe(MAX_BYTES + 1);
  let length = 0;
  let fd: number | undefined;
  try {
    fd = openSync(path, 'r');
    for (let count = 1; count > 0 && length < bytes.length; length += count) {
      count = readSync(fd, bytes, length, bytes.length - length, null);
    }
  } catch (error) {
    throw rulesError(path, `can't be read (${(error as Error).message})`);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
  if (length > MAX_BYTES) throw rulesError(path, 'is larger than 1 MiB');
  const text = new TextDecoder().decode(bytes.subarray(0, length));
  if (text.includes('\0')) throw rulesError(path, 'has NUL bytes; save it as UTF-8 text');
  return text;
}

function formatOf(keyword = ''): 'libsdp' | 'java' {
  if (/^(use|log)$/i.test(keyword)) return 'libsdp';
  if (/^(bind|connect)$/i.test(keyword)) return 'java';
  throw expected('use or log (libsdp), or bind or connect (Java)', keyword);
}

/** Reads a whole file of either format, or throws an error whose code is ERR_SDP_RULES. */
export function loadRules(path: string): Rules {
  const rules: (Rule & { line: number; text: string })[] = [];
  const resolved = new Map<string, Test<string>>();
  let format: 'libsdp' | 'java' | undefined;

  const lines = readText(path).split(/\r\n?|\n/);
  for (const [index, line] of lines.entries()) {
    const text = line.replace(/#.*/s, '').trim();
    if (!text) continue;
    const words = text.split(/\s+/);
    try {
      format ??= formatOf(words[0]);
      const rule = format === 'java' ? parseJava(words, resolved) : parseLibsdp(words, resolved);
      if (rule) rules.push({ ...rule, line: index + 1, text: printable(text) });
    } catch (error) {
      throw error instanceof BadLine ? rulesError(`${path}, line ${index + 1}`, error.message) : error;
    }
  }
  if (!format) {
    throw rulesError(
      path,
      'has no rules, which means SDP to libsdp but TCP to Java; add one, such as "use both client * *:*"',
    );
  }

  const libsdpDefault = rules.length > 0 ? 'both' : 'sdp';
  const otherwise = format === 'java' ? 'tcp' : libsdpDefault;
  return {
    match({ role, address, port, namesNoHost, programs }) {
      const addresses = [plainAddress(address)];
      // Java's name for it, on a dual-stack socket too.
      if (namesNoHost && format === 'java') addresses.push('0.0.0.0');
      const rule = rules.find(
        (each) =>
          each.role === role &&
          each.port(port) &&
          addresses.some(each.address) &&
          programs.some(each.program),
      );
      return rule ? { use: rule.use, rule: { line: rule.line, text: rule.text } } : { use: otherwise };
    },
  };
}
