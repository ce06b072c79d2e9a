// Cross-compiles the addon and the library into prebuilds/: for all of a release's targets, or for those named.
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { compilerFor, runtimeFor, TARGETS } from './targets.mjs';

process.chdir(join(import.meta.dirname, '..'));

const SHARED = '.cache/prebuild/shared';
// As in binding.gyp.
const COMPILE = [
  ...['-fPIC', '-flto', '-fno-plt', '-fvisibility=hidden', '-ffunction-sections', '-fdata-sections'],
  '-DNAPI_VERSION=8',
  ...['-DNODE_ADDON_API_DISABLE_CPP_EXCEPTIONS', '-DNODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS'],
  ...[`-I${SHARED}`, '-Inode_modules/node-addon-api', `-I${join(process.execPath, '../../include/node')}`],
];
const LINK = ['-shared', '-flto', '-s', '-Wl,-z,nodelete,--gc-sections'];

function fail(message) {
  console.error(`sdp-net: ${message}`);
  process.exit(1);
}

/** Returns the files to compile, by part. */
function writeShared() {
  rmSync(SHARED, { recursive: true, force: true });
  mkdirSync(SHARED, { recursive: true });
  // These two suit any CPU and libc, unlike the rest of /usr/include.
  for (const name of ['infiniband', 'rdma']) symlinkSync(`/usr/include/${name}`, `${SHARED}/${name}`);
  // Or libc++'s operator new and the like would be bound to those of Node's libstdc++.
  writeFileSync(`${SHARED}/exports`, '{ global: napi_register_*; node_api_module_*; local: *; };\n');
  const unitsOf = (part) =>
    String(execFileSync(process.execPath, ['native/sources.cjs', part, SHARED])).match(/.+/g);
  return { core: unitsOf('core'), addon: unitsOf('addon'), library: unitsOf('library') };
}

async function build(target, units) {
  console.error(`Building for ${target.name}`);
  const [compiler, ...flags] = compilerFor(target);
  const run = (...args) =>
    promisify(execFile)(compiler, [...flags, ...args], { maxBuffer: 1 << 26 }).catch((error) =>
      fail(`${target.name} did not build.\n${error.stderr || error.message}`),
    );
  const objectOf = (unit) => `${target.objects}/${basename(unit)}.o`;
  rmSync(target.objects, { recursive: true, force: true });
  for (const directory of [target.objects, dirname(target.library)])
    mkdirSync(directory, { recursive: true });
  const waiting = Object.values(units).flat().values();
  const compileSome = async () => {
    for (const unit of waiting) await run(...COMPILE, '-c', unit, '-o', objectOf(unit));
  };
  await Promise.all(Array.from({ length: availableParallelism() }, compileSome));
  const link = (part, output, options) =>
    run(...LINK, options, ...[...part, ...units.core].map(objectOf), ...runtimeFor(target), '-o', output);
  await link(units.addon, target.binary, `-Wl,--version-script=${SHARED}/exports`);
  await link(units.library, target.library, '-Wl,-z,now,--version-script=native/library/symbols.map');
}

const names = TARGETS.map(({ name }) => name);
const wanted = process.argv.length > 2 ? process.argv.slice(2) : names;
if (!wanted.every((name) => names.includes(name))) fail(`The targets are ${names.join(', ')}.`);
if (!existsSync('/usr/include/rdma/rdma_cma.h')) fail('Install the headers of libibverbs and librdmacm.');
const units = writeShared();
for (const target of TARGETS) if (wanted.includes(target.name)) await build(target, units);
