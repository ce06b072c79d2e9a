// The enums that cross from the addon to JavaScript are defined in C++ alone. This prints them as TypeScript.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

const ENUMS = {
  'native/fabric/failure.h': { Cause: 'Cause' },
  'native/sdp/join/diversion.h': { Transport: 'Carrier' },
  'native/socket/event.h': { Outcome: 'JoinOutcome', Event: 'JoinEvent' },
  'native/socket/route.h': { Route: 'Route' },
};

export const ENUMS_FILE = 'lib/platform/enums.ts';

function translate(header, name, exported) {
  const source = readFileSync(join(import.meta.dirname, '..', header), 'utf8').replace(/\/\/.*/g, '');
  const body = source.match(new RegExp(`enum class ${name} : \\w+ {([\\w\\s,]+)}`))?.[1];
  if (!body) throw new Error(`${header} has no enum ${name} of plain members`);
  const members = body.match(/\w+/g).map((member) => `  ${member.slice(1)},\n`);
  return `/** ${name} of ${header}. */\nexport enum ${exported} {\n${members.join('')}}\n`;
}

export function enumsSource() {
  const enums = Object.entries(ENUMS).flatMap(([header, names]) =>
    Object.entries(names).map(([name, exported]) => translate(header, name, exported)),
  );
  return ['// Written by scripts/enums.mjs at each build. Change the headers instead.\n', ...enums].join(
    '\n',
  );
}
