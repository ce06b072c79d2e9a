import { test } from 'vitest';
import { local, needs } from '../support/index.mjs';

test('the native unit and contract tests, sweeps, corpora and simulator pass', async (context) => {
  const tools = "cmake --version && ninja --version && echo '#include <doctest/doctest.h>' | c++ -x c++ -E -";
  const { status } = await local.spawn(`(${tools}) >/dev/null`).exit();
  needs(context, status === 0, 'the native tests need cmake, ninja and doctest: run .ci/install');
  await local.run(['test/native/run', 'quick']);
});
