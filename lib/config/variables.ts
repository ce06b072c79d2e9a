// The environment variables that sdp-net reads.
import { distance } from 'fastest-levenshtein';
import { loadError } from '../platform/binding.js';
import { environment, isDisabled } from '../platform/environment.js';
import { optionError } from '../platform/errors.js';
import { type BadVariable, policy } from '../platform/policy.js';
import { OTHER_VARIABLES } from '../platform/tables.js';
import {
  checkOption,
  defaultOf,
  environmentName,
  OPTION_NAMES,
  type Options,
  transportsFromText,
} from './table.js';

export const VARIABLES: string[] = [...OPTION_NAMES.map(environmentName), ...OTHER_VARIABLES];

/** Without the addon, only the variables that still have an effect are read. */
function readWithoutAddon(env: NodeJS.ProcessEnv): Record<string, unknown> {
  const textOf = (name: keyof Options): string => env[environmentName(name)]?.trim() ?? '';
  const transports = textOf('transports');
  return {
    transports: transports ? transportsFromText(environmentName('transports'), transports) : undefined,
    warnOnFallback: /^(1|true)$/i.test(textOf('warnOnFallback')),
    rules: textOf('rules') || env.LIBSDP_CONFIG_FILE || null,
  };
}

const isBad = (read: object): read is BadVariable => 'message' in read;

export function optionsFromEnvironment(): Options {
  const read = loadError
    ? readWithoutAddon(isDisabled ? {} : environment())
    : policy.readVariables(environment());
  if (isBad(read)) throw optionError(read.message, read.wrongType);
  // The check also freezes lists and normalizes paths.
  return Object.fromEntries(
    OPTION_NAMES.map((name) => [name, checkOption(name, read[name] ?? defaultOf(name))]),
  ) as unknown as Options;
}

// Shorter words, such as MAX and TOS, are close to other programs' variables too.
const SHORTEST_WORD = 4;
const PREFIX = /^(lib)?sdp_?(net_)?/i;

const wordsOf = (name: string): string[] => name.replace(PREFIX, '').toLowerCase().split('_');

function isTypoOf(given: string, wanted: string): boolean {
  const hasSameLetters = [...given].sort().join() === [...wanted].sort().join();
  // A swap of two letters counts as two edits.
  return distance(given, wanted) <= (wanted.length < SHORTEST_WORD ? 0 : hasSameLetters ? 2 : 1);
}

/** The variable of which `name` is a misspelling. Other programs use the prefix SDP too, so only a near miss counts. */
export function meantVariable(name: string): string | undefined {
  if (!PREFIX.test(name) || VARIABLES.includes(name)) return undefined;
  const words = wordsOf(name);
  const [first = ''] = words;
  const beginsAlike = (known: string) =>
    known[0] === name[0]?.toUpperCase() && first.length >= SHORTEST_WORD && first === wordsOf(known)[0];
  return (
    VARIABLES.find((known) => isTypoOf(words.join(''), wordsOf(known).join(''))) ??
    VARIABLES.find(beginsAlike)
  );
}
