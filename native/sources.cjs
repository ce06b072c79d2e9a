// The one list of sources, printed for every build: `node sources.cjs PART [DIRECTORY]`. The part `addon` is the folder
// of that name, and so is `library`. All the other .cc files are the `core`, which both of those need.
//
// Most of a compiler's time goes on the standard headers. So, given a directory, this writes a file there for each
// directory of sources, which includes them all, and prints those files instead.
const { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } = require('node:fs');
const { dirname } = require('node:path');

const [part, output] = process.argv.slice(2);
const partOf = (file) => /^(addon|library)\//.exec(file)?.[1] ?? 'core';
const sources = readdirSync(__dirname, { recursive: true })
  .filter((file) => file.endsWith('.cc') && partOf(file) === part)
  .sort();

function joinByDirectory() {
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

console.log((output ? joinByDirectory() : sources.map((source) => `native/${source}`)).join('\n'));
