import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { local, project } from '../support/index.mjs';

const sample = (name) => readFileSync(join(import.meta.dirname, `${name}.ts`), 'utf8');

async function compile(files) {
  const cwd = mkdtempSync(join(tmpdir(), 'sdp-net-types-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(project, join(cwd, 'node_modules/sdp-net'));
  symlinkSync(join(project, 'node_modules/@types'), join(cwd, 'node_modules/@types'));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const flags = '--strict --noEmit --declaration --module nodenext --target es2022 --lib esnext --types node';
  const tsc = [join(project, 'node_modules/.bin/tsc'), ...flags.split(' '), ...Object.keys(files)];
  expect(await local.spawn(tsc, { cwd }).exit()).toMatchObject({ stdout: '', status: 0 });
}

test("the types stand in for node:net's, in ES modules and in CommonJS", { timeout: 60_000 }, () => {
  const changed = sample('program').replaceAll("'node:net'", "'sdp-net'");
  return compile({
    'control.mts': sample('program'),
    'program.mts': changed,
    'program.cts': changed,
    'required.cts': changed
      .replace('import * as everything from', 'import everything = require(')
      .replace(/require\( ('.*')/, 'require($1)'),
    'additions.mts': sample('additions'),
    'additions.cts': sample('additions'),
  });
});

test("the preload adds to the types of Node's own modules", { timeout: 60_000 }, () =>
  compile({
    'preloaded.mts': sample('preloaded'),
    'preloaded.cts': sample('preloaded'),
    'additions.mts': sample('additions'),
  }),
);
