import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { needs, project } from './support/index.mjs';

const succeeds = (command) => spawnSync('sh', ['-c', command]).status === 0;

test('the native unit and contract tests, sweeps, corpora and simulator pass', (context) => {
  const tools = "cmake --version && ninja --version && echo '#include <doctest/doctest.h>' | c++ -x c++ -E -";
  needs(
    context,
    succeeds(`(${tools}) >/dev/null`),
    'the native tests need cmake, ninja and doctest: run .ci/install',
  );
  const { status, stdout, stderr } = spawnSync('test/native/run', ['quick'], {
    cwd: project,
    encoding: 'utf8',
  });
  expect(status, stdout + stderr).toBe(0);
});
