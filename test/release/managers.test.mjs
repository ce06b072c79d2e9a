// The release tarball under each package manager.
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { fromConda } from '../../scripts/targets.mjs';
import { NO_COMPILER, newProject, outcome, remove, run, tarball } from '../install/consumer.mjs';

const pnpm = () => fromConda('pnpm', 'bin/pnpm', ['--no-deps', 'pnpm=10']);
const yarn = () => fromConda('yarn', 'bin/yarn', ['--no-deps', 'yarn=4']);

// Yarn says so of itself, in any project that has an ES module.
const ESM_IS_EXPERIMENTAL = expect.stringContaining('ESM support for PnP');

test.for([
  ['npm', () => 'npm', ['install'], {}],
  ['npm with --ignore-scripts', () => 'npm', ['install', '--ignore-scripts'], {}],
  ['pnpm', pnpm, ['add'], {}],
  ["Yarn with Plug'n'Play", yarn, ['add'], { YARN_NODE_LINKER: 'pnp' }, [ESM_IS_EXPERIMENTAL]],
  ['Yarn with node_modules', yarn, ['add'], { YARN_NODE_LINKER: 'node-modules' }],
])(
  '%s installs it with no warning about it, and it uses shm',
  async ([, find, add, settings, notices = []]) => {
    const app = newProject();
    onTestFinished(() => remove(app));
    const manager = find();
    const env = {
      ...NO_COMPILER,
      ...settings,
      YARN_ENABLE_TELEMETRY: '0',
      YARN_NPM_REGISTRY_SERVER: (await run(app, ['npm', 'config', 'get', 'registry'])).stdout.trim(),
      YARN_GLOBAL_FOLDER: path.join(app, '.yarn-global'),
    };
    const { stdout, stderr } = await run(app, [manager, ...add, `sdp-net@file:${await tarball()}`], env);
    expect(stderr).toBe('');
    const lines = stdout.split('\n').filter((line) => !line.includes('Done with warnings'));
    expect(lines.filter((line) => /warn|ignored|must be built|experimental|YN00(07|32)/i.test(line))).toEqual(
      notices,
    );
    for (const command of [
      ['node', 'esm.mjs'],
      ['node', '--require', 'sdp-net/register', 'unchanged.cjs'],
      ['sdp-net', 'run', 'node', 'unchanged.cjs'],
    ]) {
      const exec = manager === 'npm' ? ['exec', '--no', '--'] : ['exec'];
      expect(await outcome(app, [manager, ...exec, ...command], env)).toEqual({
        text: 'hello',
        transport: 'shm',
        stderr: '',
      });
    }
  },
);
