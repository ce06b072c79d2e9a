// Puts into dist/load.js all the files that it may require. Node takes longer to find and open sixty small files than
// to run them, and each process under the preload would pay that. In one scope, an import also costs no property
// look-up. Packages go in too, since Node's permission model may allow only sdp-net's own folder. The separate files
// stay, for the command line.
import { readFile } from 'node:fs/promises';
import { dirname, relative } from 'node:path';
import { build } from 'esbuild';

/** Each file goes on seeing its own directory, or none once a program's bundler has moved it. */
const keepDirectories = {
  name: 'keep directories',
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const directory = `(distDirectory && distDirectory + '/${relative('lib', dirname(path))}')`;
      const source = await readFile(path, 'utf8');
      return { contents: source.replace(/\b(__dirname|module\.path)\b/g, directory), loader: 'ts' };
    });
  },
};

export const bundle = () =>
  build({
    entryPoints: ['lib/load.ts'],
    outfile: 'dist/load.js',
    absWorkingDir: process.cwd(),
    bundle: true,
    platform: 'node',
    target: 'node20.12',
    banner: { js: "'use strict';\nconst distDirectory = module.path;" },
    plugins: [keepDirectories],
  });
