// Installs, compiles and builds whatever is missing or out of date, so that every npm script works on a fresh clone.
// With --package it also makes what only the package holds. npm runs that as `prepack`, and for a git URL as
// `postprepare`. A `prepare` script would serve both, but npm warns everyone who installs a package that has one.
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { ENUMS_FILE, enumsSource } from './enums.mjs';
import { TABLES_FILE, tablesSource } from './tables.mjs';

process.chdir(join(import.meta.dirname, '..'));

const ADDON = 'build/Release/sdp_net.node';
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

async function compileTypeScript() {
  for (const [file, source] of [
    [ENUMS_FILE, enumsSource()],
    [TABLES_FILE, tablesSource()],
  ]) {
    if (source !== readFileSync(file, 'utf8')) writeFileSync(file, source);
  }
  // tsc never removes the output of a source that has gone.
  if (!isStale('dist/load.js', ['tsconfig.json', 'scripts/bundle.mjs', 'lib', ...inside('lib')])) return;
  rmSync('dist', { recursive: true, force: true });
  runTool('typescript/bin/tsc', ['-p', '.', '--noEmitOnError'], 'lib/ did not compile.');
  chmodSync('dist/cli/main.js', 0o755);
  // Imported only now, since esbuild may just have been installed.
  await (await import('./bundle.mjs')).bundle();
}

const NEEDS = 'The addon did not build. It needs g++ 11 or clang 14 or later, make and Python 3.';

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
  // Where Debian's ccache is installed, the tests of installing then find each source compiled.
  if (!forPackage) process.env.PATH = `/usr/lib/ccache:${process.env.PATH}`;
  process.env.JOBS ??= 'max';
  if (isStale(ADDON, nativeSources)) build();
}

const prebuilds = () => inside('prebuilds').filter((file) => /\.(node|so)$/.test(file));

/** The package keeps what scripts/prebuild.mjs has just made, and otherwise gets this machine's own binaries. */
async function packAddon() {
  for (const file of prebuilds()) if (isStale(file, nativeSources)) rmSync(file);
  const { libraryBeside } = await import('../dist/cli/library.js');
  const libc = (await import('../dist/platform/addon.js')).libcOfNode();
  const addon = `prebuilds/linux-${process.arch}/sdp-net.${libc}.node`;
  const binaries = [
    [ADDON, addon],
    [libraryBeside(ADDON), libraryBeside(addon)],
  ];
  if (binaries.every(([, prebuilt]) => existsSync(prebuilt) && hasRdma(prebuilt))) return;
  // The headers may have been installed since.
  if (forRelease && existsSync(ADDON) && !hasRdma(ADDON)) rmSync('build', { recursive: true });
  buildAddon();
  for (const [built, prebuilt] of binaries) {
    if (!forRelease && !existsSync(built)) continue;
    mkdirSync(dirname(prebuilt), { recursive: true });
    run('strip', ['-o', prebuilt, built], `${built} could not be stripped.`);
  }
}

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
if (!['typescript', ...Object.keys(dependencies)].every((name) => existsSync(`node_modules/${name}`)))
  install();
await compileTypeScript();
// At the package's root, it would make `npm ci` compile: a lock file doesn't record "gypfile": false.
if (forPackage) copyFileSync('binding.gyp', 'dist/binding.gyp');
if (process.platform === 'linux') await (forPackage ? packAddon() : buildAddon());
if (forRelease && !prebuilds().some(hasRdma))
  fail('A package must have RDMA built in. Pack it on Linux, with the headers of libibverbs and librdmacm.');
