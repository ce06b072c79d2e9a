// Runs suites of test/native on a guest.
import fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { expect, skipUnlessCI } from '../../support/guests/index.mjs';
import { local, project } from '../../support/index.mjs';

// Shared with test/native/run, so that it is built once.
const BUILD = `${project}/.cache/native-plain`;

/** Builds native-tests, and puts it where the guests find it. */
export async function buildNativeTests({ shared, skip }) {
  if (!fs.existsSync(`${BUILD}/build.ninja`)) {
    const { status } = await local.spawn(['cmake', '-S', 'test/native', '-B', BUILD, '-G', 'Ninja']).exit();
    if (status !== 0) skipUnlessCI(skip, 'needs cmake, ninja and doctest, which .ci/install installs');
  }
  await local.run(['ninja', '-C', BUILD, '-j', availableParallelism(), 'native-tests']);
  // A guest may have cached the project's directories before the build.
  fs.copyFileSync(`${BUILD}/native-tests`, `${shared}/native-tests`);
}

/** `filter` is doctest's arguments. Resolves to the number of cases, which have all passed. */
export async function runNativeTests(host, shared, filter, options) {
  const report = await host.run(
    `dir=$(mktemp -d) && chmod 755 $dir && cp ${shared}/native-tests $dir && $dir/native-tests ${filter}`,
    options,
  );
  const [, cases, passed] = [...report.matchAll(/test cases: +(\d+) \| +(\d+) passed/g)].at(-1);
  expect(passed).toBe(cases);
  return Number(cases);
}
