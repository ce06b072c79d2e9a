// The addon's one list of sources, printed for every build: each .cc file below here.
//
// Most of a compiler's time goes on the standard headers. So, given a directory, this writes a file there for each
// directory of sources, which includes them all, and prints those files instead.
const { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } = require('node:fs');
const { dirname } = require('node:path');

const sources = readdirSync(__dirname, { recursive: true })
  .filter((file) => file.endsWith('.cc'))
  .sort();

function joinByDirectory(output) {
  const units = new Map();
  for (const source of sources) {
    const unit = `${output}/${dirname(source).replaceAll('/', '-')}.cc`;
    units.set(unit, `${units.get(unit) ?? ''}#include "${source}"\n`);
  }
  mkdirSync(output, { recursive: true });
  for (const [unit, text] of units) {
    // Writing the same text again would have it compiled again.
    if (!existsSync(unit) || readFileSync(unit, 'utf8') !== text) writeFileSync(unit, text);
  }
  return [...units.keys()];
}

const output = process.argv[2];
console.log((output ? joinByDirectory(output) : sources.map((source) => `native/${source}`)).join('\n'));
