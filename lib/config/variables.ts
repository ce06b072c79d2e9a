// The environment variables that sdp-net reads, and which of them a misspelt one was meant to be.
import { withPm2Variables } from './pm2.js';
import { environmentName, OPTION_NAMES } from './table.js';

export const VARIABLES = [...OPTION_NAMES.map(environmentName), 'SDP_STAT_DIR', 'LIBSDP_CONFIG_FILE'];

interface Deno {
  permissions: { querySync(descriptor: { name: string }): { state: string } };
}

/** Deno stops a program that reads it without leave. */
export function environment(): NodeJS.ProcessEnv {
  const deno = (globalThis as { Deno?: Deno }).Deno;
  return !deno || deno.permissions.querySync({ name: 'env' }).state === 'granted'
    ? withPm2Variables(process.env)
    : {};
}

const PREFIX = /^(LIB)?SDP_?(NET_)?/i;
const stem = (name: string): string => name.replace(PREFIX, '').toUpperCase();
const letters = (name: string): string => stem(name).replace(/[^A-Z0-9]/g, '');

/** How many insertions, deletions, replacements and swaps of neighbours turn one into the other. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Number.POSITIVE_INFINITY;
  for (let i = 0; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : i + j;
      const replaced = at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replaced, swapped));
    }
  }
  return at(a.length, b.length);
}

// Shorter beginnings, such as MAX and TOS, begin other programs' variables too.
const TELLING_LENGTH = 4;
const LETTERS_PER_EDIT = 4;

function resembles(name: string, known: string): boolean {
  const [given, wanted] = [letters(name), letters(known)];
  if (editDistance(given, wanted) <= wanted.length / LETTERS_PER_EDIT) return true;
  if (known.startsWith('LIB') !== /^LIB/i.test(name)) return false;
  const [firstWord = ''] = stem(known).split('_');
  return firstWord.length >= TELLING_LENGTH && stem(name).split('_')[0] === firstWord;
}

/** Other programs use the prefix too (WebRTC, Perforce, a Kubernetes service named sdp), so only a near miss counts. */
export function meantVariable(name: string): string | undefined {
  if (!PREFIX.test(name) || VARIABLES.includes(name)) return undefined;
  const distance = (known: string) => editDistance(letters(name), letters(known));
  return VARIABLES.filter((known) => resembles(name, known)).sort((a, b) => distance(a) - distance(b))[0];
}
