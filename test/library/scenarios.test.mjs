// Faults that libraries of this kind have had. programs/scenarios has the tests themselves.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { program, underLibrary } from './support.mjs';

const names = execFileSync(program('scenarios'), { encoding: 'utf8' }).trim().split('\n');
const passed = { status: 0, stderr: '' };

test.for(names)('%s', async (name) => {
  const run = (transport, options) => local.spawn([program('scenarios'), name, transport], options).exit();
  expect(await run('tcp')).toMatchObject(passed);
  expect(await run('library', underLibrary())).toMatchObject(passed);
});
