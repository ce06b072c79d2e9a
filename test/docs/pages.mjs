import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { project } from '../support/index.mjs';

const FENCE = /^( *)```(.*)\n([\s\S]*?)^\1```$/gm;

export const read = (page) => readFileSync(path.join(project, page), 'utf8');
export const prose = (page) => read(page).replace(FENCE, '');

export const pages = ['.', 'docs', 'docs/internals']
  .flatMap((directory) =>
    readdirSync(path.join(project, directory)).map((file) => path.join(directory, file)),
  )
  .filter((file) => file.endsWith('.md'));

/** Each JavaScript fence. One with a further word, as in ```js fragment, is not a whole program. */
export const examples = pages.flatMap((page) =>
  Array.from(read(page).matchAll(FENCE)).flatMap(({ 2: info, 3: source, index, input }) => {
    const [language, mark] = info.trim().split(/\s+/);
    if (!/^([cm]?js|javascript)$/.test(language)) return [];
    return { name: `${page}:${input.slice(0, index).split('\n').length}`, source, whole: !mark };
  }),
);
