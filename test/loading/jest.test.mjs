import { mkdirSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { directoryOf, echo, ON_SHM, PATIENT } from './support.mjs';

test.for([
  ['the import', 'sdp-net', {}],
  ['the preload in setupFiles', 'node:net', { setupFiles: ['sdp-net/register'] }],
])('jest runs several files with %s, and then exits', { timeout: 60_000 }, async ([, module, config]) => {
  const file = `test('echoes', async () => {
    expect(await (${echo})(require('${module}'))).toEqual(${JSON.stringify(ON_SHM)});
  });`;
  const cwd = directoryOf({
    'package.json': JSON.stringify({ jest: { ...config, transform: {}, cacheDirectory: 'cache' } }),
    ...Object.fromEntries(['a', 'b', 'c'].map((name) => [`${name}.test.js`, file])),
  });
  mkdirSync(`${cwd}/node_modules`);
  symlinkSync(project, `${cwd}/node_modules/sdp-net`);
  const args = ['--runInBand', '--detectOpenHandles', '--no-watchman', '--no-colors'];
  const { status, stderr } = await local
    .node(`${project}/node_modules/jest/bin/jest.js`, { args, cwd, env: PATIENT })
    .exit();
  expect(stderr).toMatch(/Tests: +3 passed/);
  expect(stderr).not.toMatch(/open handle|did not exit|Warning/);
  expect(status).toBe(0);
});
