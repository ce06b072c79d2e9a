import { cpSync, existsSync } from 'node:fs';
import { beforeEach, expect, test } from 'vitest';
import { local, needs, project } from '../support/index.mjs';
import { cache } from '../support/programs.mjs';
import { directoryOf, onTcp, printEcho, warningsIn } from './support.mjs';

const DENO = `${cache}/deno/bin/deno`;
const CODE = 'SDP_UNSUPPORTED_NODE';

beforeEach((context) => needs(context, existsSync(DENO), `no ${DENO}, which .ci/run installs`));

async function run(source, permission) {
  const cwd = directoryOf({ 'app.mjs': source, 'package.json': '{ "dependencies": { "sdp-net": "*" } }' });
  for (const name of ['dist', 'package.json'])
    cpSync(`${project}/${name}`, `${cwd}/node_modules/sdp-net/${name}`, { recursive: true });
  const env = { DENO_NO_UPDATE_CHECK: '1', DENO_DIR: `${cwd}/cache`, NO_COLOR: '1' };
  const child = local.spawn([DENO, 'run', '--cached-only', '--no-prompt', permission, 'app.mjs'], {
    cwd,
    env,
  });
  return [JSON.parse(await child.result()), warningsIn(child.stderr)];
}

test.for([
  ['the import', '--allow-all', "import net from 'sdp-net';"],
  ['the import', '--allow-net', "import * as net from 'sdp-net';"],
  ['the preload', '--allow-net', "import 'sdp-net/register'; import net from 'node:net';"],
])('on Deno, %s with %s is plain net, and says why', async ([, permission, imports]) => {
  expect(await run(imports + printEcho('net'), permission)).toEqual([
    onTcp(CODE),
    [expect.stringContaining('this is Deno')],
  ]);
});

test('on Deno, a server that may not use TCP fails', async () => {
  const source = `import net from 'sdp-net'; ${printEcho('net', "{ transports: ['shm'] }")}`;
  expect((await run(source, '--allow-net'))[0]).toEqual({ code: 'ENOTSUP', reason: CODE });
});

test('on Deno, connect() checks its sdp option as it does on Node', async () => {
  const source = `import net from 'sdp-net';
    try {
      new net.Socket().connect({ port: 1, sdp: null }).destroy();
    } catch ({ code }) {
      console.log(JSON.stringify(code));
    }`;
  expect((await run(source, '--allow-net'))[0]).toBe('ERR_INVALID_ARG_TYPE');
});
