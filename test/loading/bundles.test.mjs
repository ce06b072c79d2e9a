import { mkdirSync, symlinkSync } from 'node:fs';
import { build } from 'esbuild';
import { describe, expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { directoryOf, ON_SHM, onTcp, PATIENT, printEcho, warningsIn } from './support.mjs';

const IMPORT = "import net from 'sdp-net';";
const PROGRAMS = [
  ['the default import', `${IMPORT} ${printEcho('net')}`],
  [
    'named imports',
    `import { connect, createServer, isIP } from 'sdp-net'; isIP(''); ${printEcho('{ connect, createServer }')}`,
  ],
  ['the preload', `import 'sdp-net/register'; import net from 'node:net'; ${printEcho('net')}`],
];

describe.for(['esm', 'cjs'])('bundled by esbuild as %s', (format) => {
  async function run(source, options, nodeArgs) {
    const cwd = directoryOf({ 'app.mjs': `${source} if ('require' in globalThis) process.exit(1);` });
    mkdirSync(`${cwd}/node_modules`);
    symlinkSync(project, `${cwd}/node_modules/sdp-net`);
    const outfile = `${cwd}/out/app.${format === 'esm' ? 'mjs' : 'cjs'}`;
    const entryPoints = [`${cwd}/app.mjs`];
    const built = await build({ entryPoints, outfile, format, bundle: true, platform: 'node', ...options });
    expect(built.warnings).toEqual([]);
    const child = local.node(outfile, { cwd, nodeArgs, env: PATIENT });
    return [JSON.parse(await child.result()), warningsIn(child.stderr)];
  }

  test.for(PROGRAMS)('%s is plain net, and says how to mend that', async ([, source]) => {
    expect(await run(source, { minify: true })).toEqual([
      onTcp('SDP_NO_ADDON'),
      [expect.stringMatching(/has been bundled.*--external:sdp-net/)],
    ]);
  });

  test.for(PROGRAMS)('%s uses shm once that advice is followed', async ([, source]) => {
    expect(await run(source, { external: ['sdp-net'] })).toEqual([ON_SHM, []]);
  });

  test('it uses shm under the preload of an installed copy', async () => {
    expect(await run(PROGRAMS[0][1], {}, ['--import', 'sdp-net/register'])).toEqual([ON_SHM, []]);
  });
});
