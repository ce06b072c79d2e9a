// libsdp.conf: use FAMILY ROLE [PROGRAM] HOST:PORTS
import { parseHost } from './host.js';
import { anything, expected, parseNumber, portRange, type Role, type Rule, type Test } from './rule.js';

const roles = new Map<string | undefined, Role>([
  ['server', 'server'],
  ['listen', 'server'],
  ['client', 'client'],
  ['connect', 'client'],
]);

/** A shell pattern, as fnmatch reads it. */
function glob(pattern: string): Test<string> {
  const literal = (char: string) => `\\u{${char.codePointAt(0)?.toString(16)}}`;
  const source = pattern.replace(/\*+|\[([!^]?)(.[^\]]*)\]|\\?(.)/gsu, (token, not, set, char) => {
    if (set !== undefined) return `[${not ? '^' : ''}${set.replace(/[^-]/gsu, literal)}]`;
    if (token.startsWith('*')) return '.*';
    return token === '?' ? '.' : literal(char);
  });
  try {
    const expression = new RegExp(`^${source}$`, 'su');
    return (name) => expression.test(name);
  } catch {
    throw expected('a program pattern', pattern);
  }
}

function checkLog(words: string[]): void {
  while (words.length > 0) {
    const setting = words.shift();
    const value = words.shift();
    if (setting?.toLowerCase() === 'min-level') parseNumber(value, 'a log level', 0, 99);
    else if (setting?.toLowerCase() !== 'destination') throw expected('min-level or destination', setting);
    else if (!/^(stderr|syslog|file)$/i.test(value ?? '')) throw expected('stderr, syslog or file', value);
    else if (value?.toLowerCase() === 'file' && !words.shift()) throw expected('a file name', undefined);
  }
}

/** A `log` line gives no rule. */
export function parseLibsdp(
  [keyword, ...words]: string[],
  resolved: Map<string, Test<string>>,
): Rule | undefined {
  if (keyword?.toLowerCase() === 'log') return void checkLog(words);
  if (keyword?.toLowerCase() !== 'use') throw expected('use or log, as this is a libsdp file', keyword);

  const [familyWord, roleWord, ...rest] = words;
  const use = familyWord?.toLowerCase();
  if (use !== 'sdp' && use !== 'tcp' && use !== 'both') throw expected('sdp, tcp or both', familyWord);
  const role = roles.get(roleWord?.toLowerCase());
  if (!role) throw expected('server, listen, client or connect', roleWord);
  if (rest.length > 2) throw expected('the end of the line', rest[2]);

  const target = rest.pop();
  const [, host, ports, first, last] = /^(.+):(\*|(\d+)(?:-(\d+))?)$/.exec(target ?? '') ?? [];
  if (!host || !ports) throw expected('HOST:PORT, HOST:LOW-HIGH or HOST:*', target);
  return {
    use,
    role,
    program: glob(rest[0] ?? '*'),
    address: host === '0.0.0.0' ? anything : parseHost(host, 0, resolved),
    port: first === undefined ? anything : portRange(first, last ?? first),
  };
}
