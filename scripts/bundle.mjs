// Puts into dist/load.js and dist/register.js all the files that each may require, but for each other. Node takes longer to find and open sixty small files than
// to run them, and each process under the preload would pay that. In one scope, an import also costs no property
// look-up. The separate files stay, for the command line.
import { readFile } from 'node:fs/promises';
import { dirname, relative } from 'node:path';
import { build } from 'esbuild';

/** Each file goes on seeing its own directory, in a form that tools which trace files can follow. */
const keepDirectories = {
  name: 'keep directories',
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const directory = `(__dirname + '/${relative('lib', dirname(path))}')`;
      const source = await readFile(path, 'utf8');
      const contents = source.replaceAll('__dirname', directory).replaceAll('module.path', 'modulePath');
      return { contents, loader: 'ts' };
    });
  },
};

export const bundle = () =>
  build({
    entryPoints: ['lib/load.ts', 'lib/register.ts'],
    outdir: 'dist',
    absWorkingDir: process.cwd(),
    bundle: true,
    external: ['node-gyp-build', './load.js'],
    platform: 'node',
    target: 'node20.12',
    banner: { js: "'use strict';\nconst modulePath = module.path;" },
    plugins: [keepDirectories],
  });
