import fs from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  compiler,
  freshCopy,
  newProject,
  outcome,
  remove,
  run,
  typeScriptOutcomes,
  WAYS_IN,
  wayUnderLibrary,
} from './consumer.mjs';

let repository;
let app;
let log;
let warnings;

beforeAll(async () => {
  repository = await freshCopy();
  const git = (...args) =>
    run(repository, ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args]);
  await git('init');
  await git('add', '.');
  await git('commit', '--no-gpg-sign', '-m', 'All');
  log = path.join(repository, 'compiled.log');
  const logger = path.join(repository, 'log-and-compile');
  // Each file that is compiled only includes sources.
  const logSources = `for file; do case $file in *.cc) cat "$file" >>${log};; esac; done`;
  fs.writeFileSync(logger, `#!/bin/sh\n${logSources}\nexec ${compiler} "$@"\n`, { mode: 0o755 });
  const url = `git+file://${repository}`;
  app = newProject();
  fs.writeFileSync(path.join(app, 'package.json'), JSON.stringify({ allowScripts: { [url]: true } }));
  warnings = (await run(app, ['npm', 'install', '--allow-git=all', url], { CXX: logger })).stderr;
});
afterAll(() => {
  for (const directory of [repository, app]) if (directory) remove(directory);
});

test('a git URL compiles each source, and only once', () => {
  const sources = fs.readdirSync(path.join(repository, 'native'), { recursive: true });
  const compiled = fs.readFileSync(log, 'utf8').match(/(?<=^#include ")[^"]+/gm);
  expect(compiled.sort()).toEqual(sources.filter((file) => file.endsWith('.cc')).sort());
});

test('npm gives no warning, in a project that allows the build', () => {
  expect(warnings).toBe('');
});

test.for(WAYS_IN)('uses shm through %s', async ([, command]) => {
  expect(await outcome(app, command)).toEqual({ text: 'hello', transport: 'shm', stderr: '' });
});

test('has a library that works', async () => {
  expect(await wayUnderLibrary(app)).toBe('shm');
});

test('has types for both kinds of module', async () => {
  expect(await typeScriptOutcomes(app)).toMatchObject([{ transport: 'shm' }, { transport: 'shm' }]);
});
