// Packs and installs sdp-net as its users would, outside the checkout.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { local, project } from '../support/index.mjs';

const hasCcache = (await local.spawn(['ccache', '--version']).exit()).status === 0;
// `npm test` describes this checkout in npm_ variables, and puts its tools on the path.
const unwanted = Object.keys(process.env).filter((name) =>
  /^npm_(?!config_(registry|cache|userconfig)$)/.test(name),
);
const environment = {
  ...(hasCcache && { CC: 'ccache gcc', CXX: 'ccache g++' }),
  ...process.env,
  ...Object.fromEntries(unwanted.map((name) => [name, undefined])),
  PATH: process.env.PATH.replace(/[^:]*node_modules[^:]*:/g, ''),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_update_notifier: 'false',
  npm_config_nodedir: path.join(process.execPath, '../..'),
};

export const compiler = environment.CXX ?? 'g++';
export const NO_COMPILER = { CC: 'false', CXX: 'false' };

/** Starts a command as a user would, without this checkout's environment. */
export const start = (cwd, command, env) =>
  local.spawn(command, { cwd, env: { ...environment, ...env }, input: '' });

/** Resolves to `{ stdout, stderr }`. Rejects unless the status is 0. */
export async function run(cwd, command, env) {
  const child = start(cwd, command, env);
  await child.result();
  return child.exit();
}

const scratch = () => fs.mkdtempSync(path.join(tmpdir(), 'sdp-net-package-'));
export const remove = (directory) => fs.rmSync(directory, { recursive: true, force: true });

async function sourceFiles() {
  const { stdout } = await run(project, [
    'git',
    'ls-files',
    '-z',
    '--cached',
    '--others',
    '--exclude-standard',
  ]);
  return stdout.split('\0').filter((file) => file && fs.existsSync(path.join(project, file)));
}

/** What a clone would hold if all were committed: nothing built, nothing installed. */
export async function freshCopy() {
  const copy = scratch();
  for (const file of await sourceFiles()) fs.cpSync(path.join(project, file), path.join(copy, file));
  return copy;
}

/** The path of what `npm pack` makes of a fresh copy. It is kept until a file that goes into it changes. */
export async function tarball() {
  // scripts/release names its own.
  if (process.env.RELEASE_TARBALL) return process.env.RELEASE_TARBALL;
  const hash = createHash('sha256').update(process.version);
  for (const file of await sourceFiles()) {
    if (!/^(test|bench|\.ci|\.github)\//.test(file))
      hash.update(file).update(fs.readFileSync(path.join(project, file)));
  }
  const cache = path.join(project, '.cache/package');
  const kept = path.join(cache, `${hash.digest('hex').slice(0, 16)}.tgz`);
  if (fs.existsSync(kept)) return kept;
  const copy = await freshCopy();
  try {
    const files = await sourceFiles();
    const times = () => files.map((file) => [file, fs.statSync(path.join(copy, file)).mtimeMs]);
    const before = times();
    const { stdout } = await run(copy, ['npm', 'pack', '--silent']);
    assert.deepEqual(times(), before, 'packing has written to a file of the checkout');
    remove(cache);
    fs.cpSync(path.join(copy, stdout.trim()), kept);
    return kept;
  } finally {
    remove(copy);
  }
}

/** A new project, with the programs of ./programs. */
export function newProject() {
  const directory = scratch();
  fs.cpSync(path.join(import.meta.dirname, 'programs'), directory, { recursive: true });
  fs.writeFileSync(path.join(directory, 'package.json'), '{ "private": true }');
  return directory;
}

/** A new project that depends on `spec`. */
export async function install(spec, env) {
  const directory = newProject();
  await run(directory, ['npm', 'install', spec], env);
  return directory;
}

export const installed = (directory, ...parts) => path.join(directory, 'node_modules/sdp-net', ...parts);

/** Runs a program of ./programs, and returns what it reports. */
export async function outcome(directory, command, env) {
  const { stdout, stderr } = await run(directory, command, env);
  return { ...JSON.parse(stdout), stderr };
}

export const SDP_NET = ['npx', '--no', '--', 'sdp-net'];
export const WAYS_IN = [
  ['import', ['node', 'esm.mjs']],
  ['require', ['node', 'commonjs.cjs']],
  ['the preload, by --import', ['node', '--import', 'sdp-net/register', 'unchanged.cjs']],
  ['the preload, by --require', ['node', '--require', 'sdp-net/register', 'unchanged.cjs']],
  ['sdp-net run', [...SDP_NET, 'run', '--', 'node', 'unchanged.cjs']],
];

/** Checks the typed program strictly as both kinds of module, and returns what each then reports. */
export async function typeScriptOutcomes(directory) {
  fs.copyFileSync(path.join(directory, 'typed.mts'), path.join(directory, 'typed.cts'));
  const types = ['--typeRoots', path.join(project, 'node_modules/@types'), '--types', 'node'];
  const tsc = path.join(project, 'node_modules/.bin/tsc');
  await run(directory, [tsc, '--strict', '--module', 'node16', ...types, 'typed.mts', 'typed.cts']);
  return Promise.all(['typed.mjs', 'typed.cjs'].map((file) => outcome(directory, ['node', file])));
}

/** Which way the bytes go between two programs under the library that is installed there. */
export async function wayUnderLibrary(directory) {
  const { stdout } = await run(directory, [...SDP_NET, 'library']);
  assert.ok(stdout.startsWith(installed(fs.realpathSync(directory))), stdout);
  await run(project, ['test/library/build']);
  const exchange = await run(directory, [`${project}/.cache/library/exchange`], {
    LD_PRELOAD: stdout.trim(),
  });
  return JSON.parse(exchange.stdout) ? 'shm' : 'tcp';
}
