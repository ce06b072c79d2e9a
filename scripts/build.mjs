// Installs, compiles and builds whatever is missing or out of date, so that every npm script works on a fresh clone.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(join(dirname(fileURLToPath(import.meta.url)), '..'));

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const below = (directory) => readdirSync(directory, { recursive: true }).map((file) => join(directory, file));
const isStale = (output, inputs) => inputs.some((input) => changedAt(input) > changedAt(output));
// Standard output is left to the command that this prepares for.
const run = (command, ...args) => execFileSync(command, args, { stdio: ['ignore', 2, 2] });

if (!existsSync('node_modules/typescript')) run('npm', 'ci', '--ignore-scripts', '--include=dev');

if (isStale('dist/index.js', [...below('lib'), 'tsconfig.json'])) run('node_modules/.bin/tsc', '-p', '.');

if (
  process.platform === 'linux' &&
  isStale('build/Release/sdp_net.node', [...below('native'), 'binding.gyp'])
) {
  console.error('Building the addon, which takes a minute or two the first time.');
  // Node's own headers, where they came with it, save a download.
  const prefix = join(dirname(process.execPath), '..');
  const headers = existsSync(join(prefix, 'include/node/node_api.h')) ? [`--nodedir=${prefix}`] : [];
  // cmake-js builds in the same directory.
  const steps = existsSync('build/config.gypi') ? ['configure', 'build'] : ['rebuild'];
  run('node_modules/.bin/node-gyp', ...steps, '--jobs=max', '--silent', ...headers);
}
