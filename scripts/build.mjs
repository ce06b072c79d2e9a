// Installs, compiles and builds whatever is missing or out of date, so that every npm script works on a fresh clone.
// With --package, as npm's `prepare` (npm pack, a git URL, npm ci), it also makes what only the package holds.
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
} from 'node:fs';
import { join } from 'node:path';

process.chdir(join(import.meta.dirname, '..'));

const ADDON = 'build/Release/sdp_net.node';
const PREBUILDS = `prebuilds/linux-${process.arch}`;
const forPackage = process.argv.includes('--package');
const forRelease = forPackage && ['pack', 'publish'].includes(process.env.npm_command);

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const inside = (directory) =>
  existsSync(directory)
    ? readdirSync(directory, { recursive: true }).map((file) => join(directory, file))
    : [];
const isStale = (output, inputs) => inputs.some((input) => changedAt(input) > changedAt(output));
const nativeSources = ['binding.gyp', 'native', ...inside('native')];

function fail(message) {
  console.error(`sdp-net: ${message}`);
  process.exit(1);
}

function run(command, args, advice) {
  try {
    // Standard output is left to the command that this prepares for.
    execFileSync(command, args, { stdio: ['ignore', 2, 2] });
  } catch {
    fail(advice);
  }
}

const runTool = (script, args, advice) => run(process.execPath, [`node_modules/${script}`, ...args], advice);

function install() {
  // Scripts would run this one again. The rest undoes what an outer npm passes down.
  const flags = [
    '--ignore-scripts',
    '--include=dev',
    '--no-dry-run',
    '--no-global',
    '--no-json',
    '--no-audit',
  ];
  run('npm', ['ci', ...flags], 'npm ci failed.');
}

function compileTypeScript() {
  // tsc never removes the output of a source that has gone.
  if (forPackage) rmSync('dist', { recursive: true, force: true });
  if (!isStale('dist/index.js', ['tsconfig.json', ...inside('lib')])) return;
  runTool('typescript/bin/tsc', ['-p', '.', '--noEmitOnError'], 'lib/ did not compile.');
  chmodSync('dist/cli/main.js', 0o755);
}

const NEEDS = 'The addon did not build. It needs g++ 11 or clang 14 or later, make and Python 3.';

/** prebuildify empties build/, compiles there, and takes the binary away. */
function prebuild() {
  console.error('Building the addon for the package, which takes a minute or two.');
  rmSync(PREBUILDS, { recursive: true, force: true });
  const args = ['--napi', '--strip', '--tag-libc', '--target', process.version];
  runTool('prebuildify/bin.js', args, NEEDS);
  // It is a hard link to the stripped binary. The objects stay, so the checkout's own copy costs only a link.
  rmSync('build/Release/obj.target/sdp_net.node');
  runTool('node-gyp/bin/node-gyp.js', ['build'], NEEDS);
}

/** The loader takes this in preference to any prebuild. */
function build() {
  console.error('Building the addon, which takes a minute or two the first time.');
  // cmake-js builds in the same directory.
  const steps = existsSync('build/config.gypi') ? ['configure', 'build'] : ['rebuild'];
  runTool('node-gyp/bin/node-gyp.js', steps, NEEDS);
  // make leaves it alone if the change was to a file that it doesn't use.
  utimesSync(ADDON, new Date(), new Date());
}

const hasRdma = (binary) => readFileSync(binary).includes('librdmacm.so.1');

function buildAddon() {
  // Node's own headers, where they came with it, save a download.
  const prefix = join(process.execPath, '../..');
  if (existsSync(join(prefix, 'include/node/node_api.h'))) process.env.npm_config_nodedir = prefix;
  process.env.npm_config_loglevel = 'silent';
  process.env.JOBS ??= 'max';

  const [binary] = inside(PREBUILDS);
  if (forPackage && (!binary || isStale(binary, nativeSources) || (forRelease && !hasRdma(binary))))
    prebuild();
  if (isStale(ADDON, nativeSources)) build();
}

if (!existsSync('node_modules/typescript')) install();
compileTypeScript();
// At the package's root, it would make `npm ci` compile: a lock file doesn't record "gypfile": false.
if (forPackage) copyFileSync('binding.gyp', 'dist/binding.gyp');
if (process.platform === 'linux') buildAddon();
if (forRelease && !inside(PREBUILDS).some(hasRdma)) {
  fail('A package must have RDMA built in. Pack it on Linux, with the headers of libibverbs and librdmacm.');
}
