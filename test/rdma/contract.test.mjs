// The fabrics' contract suite and fault sweep (test/native/contract), on the verbs fabric.
import { execFile, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { promisify } from 'node:util';
import { expect, skipUnlessCI, test } from '../rxe/index.mjs';
import { project } from '../rxe/kernel.mjs';

// Shared with test/native/run, so that it is built once.
const BUILD = `${project}/.cache/native-plain`;

test('the verbs fabric keeps the contract', { timeout: 600_000 }, async ({ a, shared, skip }) => {
  if (!fs.existsSync(`${BUILD}/build.ninja`)) {
    const { status } = spawnSync('cmake', ['-S', `${project}/test/native`, '-B', BUILD, '-G', 'Ninja']);
    if (status !== 0) skipUnlessCI(skip, 'needs cmake, ninja and doctest, which .ci/install installs');
  }
  await promisify(execFile)('ninja', ['-C', BUILD, '-j', availableParallelism(), 'native-tests']);
  // A guest may have cached the project's directories before the build.
  fs.copyFileSync(`${BUILD}/native-tests`, `${shared}/native-tests`);
  const env = { SDP_TEST_ADDRESS: a.address };
  const report = await a.run(
    `dir=$(mktemp -d) && chmod 755 $dir && cp ${shared}/native-tests $dir && $dir/native-tests -ts=verbs`,
    { env },
  );
  const [, cases, passed] = [...report.matchAll(/test cases: +(\d+) \| +(\d+) passed/g)].at(-1);
  expect(passed).toBe(cases);
  expect(Number(cases)).toBeGreaterThan(10);
});
