// A package comes built, yet npm warns of a `prepare` script in any tarball's package.json. A git URL needs that
// script, so it has another name only while npm packs. As npm's `postpack`, this gives the name back.
import { readFileSync, writeFileSync } from 'node:fs';

const rename = (from, to) =>
  writeFileSync('package.json', readFileSync('package.json', 'utf8').replace(`"${from}":`, `"${to}":`));

export const dropPrepareScript = () => rename('prepare', 'prepare-checkout');

if (process.env.npm_lifecycle_event === 'postpack') rename('prepare-checkout', 'prepare');
