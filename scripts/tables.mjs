// The options, reasons and counters are listed in native/socket alone. This prints them as TypeScript, which needs
// them for its types, and where there is no addon.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export const TABLES_FILE = 'lib/platform/tables.ts';

/** The macro calls in a .def file, each as its name and then its arguments. Adjacent strings are joined. */
function readList(name) {
  const source = readFileSync(join(import.meta.dirname, `../native/socket/${name}.def`), 'utf8');
  const unquoted = (text) => (text.startsWith('"') ? text.replace(/"\s*"|^"|"$/g, '') : text);
  return Array.from(source.matchAll(/^(SDP_\w+)\((.*?)\)$/gms), ([, macro, list]) => [
    macro,
    ...list.match(/"[^"]*"(\s*"[^"]*")*|[^\s,]+/g).map(unquoted),
  ]);
}

const callsOf = (list, macro) => list.filter(([name]) => name === macro).map((call) => call.slice(1));
const constant = (name, [open, close], items) =>
  `export const ${name} = ${open}\n${items.map((item) => `  ${item},\n`).join('')}${close} as const;\n`;
const names = (name, calls) =>
  constant(
    name,
    '[]',
    calls.map(([first]) => `'${first}'`),
  );
const table = (name, entries) =>
  constant(
    name,
    '{}',
    entries.map(([key, value]) => `${key}: ${JSON.stringify(value)}`),
  );

function optionEntry([macro, name, variable, scope, ...rest]) {
  if (macro === 'SDP_OPTION') return [name, { variable, scope, type: rest[0], expected: rest[1] }];
  const [initial, min, max] = rest.map(Number);
  return [name, { variable, scope, type: 'Integer', initial, min, max }];
}

export function tablesSource() {
  const options = readList('options');
  const counters = readList('counters');
  const reasons = callsOf(readList('reasons'), 'SDP_REASON');
  return [
    '// Written by scripts/tables.mjs at each build. Change the .def files in native/socket instead.\n',
    table('OPTIONS', options.filter(([macro]) => macro !== 'SDP_VARIABLE').map(optionEntry)),
    names('OTHER_VARIABLES', callsOf(options, 'SDP_VARIABLE')),
    table(
      'REASONS',
      reasons.map(([code, cause, what, remedy]) => [code, { cause: cause.slice(1), what, remedy }]),
    ),
    names('TRANSPORT_COUNTERS', callsOf(counters, 'SDP_TRANSPORT')),
    names('COUNTERS', callsOf(counters, 'SDP_COUNTER')),
    names('MESSAGE_COUNTERS', callsOf(counters, 'SDP_MESSAGE')),
    names('VERBS_COUNTERS', callsOf(counters, 'SDP_VERBS')),
  ].join('\n');
}
