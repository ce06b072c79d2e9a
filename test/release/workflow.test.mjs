import { expect, test } from 'vitest';
import { fromConda } from '../../scripts/targets.mjs';
import { local } from '../support/index.mjs';

test('the GitHub workflow passes actionlint', async () => {
  const actionlint = fromConda('actionlint', 'bin/actionlint', ['actionlint']);
  expect(await local.spawn([actionlint, '.github/workflows/ci.yml']).exit()).toMatchObject({
    status: 0,
    stdout: '',
  });
});
