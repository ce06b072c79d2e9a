// Each binary of the release tarball, run as nearly on its own machine as an x64 host with glibc allows.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { compilerFor, fromConda, runtimeFor, TARGETS } from '../../scripts/targets.mjs';
import { install, installed, NO_COMPILER, remove, tarball } from '../install/consumer.mjs';
import { local, project, serve } from '../support/index.mjs';

const MACHINES = { x64: 'Advanced Micro Devices X86-64', arm64: 'AArch64' };
const FROM_NODE = /^(napi|uv)_/;
let app;
let arm64;

beforeAll(async () => {
  app = await install(await tarball(), NO_COMPILER);
  arm64 = (await local.run(['test/release/fetch-arm64'])).trim();
});
afterAll(() => app && remove(app));

const emulated = (program) => ['qemu-aarch64', '-L', arm64, `${arm64}/${program}`];
const readelf = ({ binary }, ...flags) => local.run(['readelf', '--wide', ...flags, installed(app, binary)]);

async function symbolsOf(target) {
  const rows = (await readelf(target, '--dyn-syms')).matchAll(/ (GLOBAL|WEAK) +DEFAULT +(\w+) (\S+)/g);
  return Array.from(rows, ([, binding, section, name]) => ({ name, binding, imported: section === 'UND' }));
}

/** An echo from this process, checked by the command line of the package under `node`. */
async function expectStream(node, { binary }, env) {
  const { port } = await serve((socket) => socket.pipe(socket), { allowHalfOpen: true });
  const input = randomBytes(8 << 20).toString('hex');
  const tellAddon = `const { dlopen } = process;
    process.dlopen = (module, file) => { console.error(file); dlopen(module, file); };
    process.execPath = process.env.PRETEND_NODE ?? process.execPath;`;
  fs.writeFileSync(`${app}/tell-addon.cjs`, tellAddon);
  const cat = [installed(app, 'dist/cli/main.js'), 'cat', '-t', 'shm', `127.0.0.1:${port}`];
  const command = [...node, '--require', `${app}/tell-addon.cjs`, ...cat];
  const { status, stdout, stderr } = await local.spawn(command, { input, env }).exit();
  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.stringContaining('over shm') });
  expect(stderr).toContain(installed(app, binary));
  expect(stdout === input).toBe(true);
}

describe.for(TARGETS)('$name', (target) => {
  test('is stripped, has RDMA, and suits its CPU', async () => {
    const text = await readelf(target, '-h', '-l', '-S', '-d');
    expect(text).toContain(MACHINES[target.arch]);
    expect(text).toContain('NODELETE');
    expect(text).not.toContain('.symtab');
    expect(fs.readFileSync(installed(app, target.binary)).includes('librdmacm.so.1')).toBe(true);
    // RHEL 8 and Grace have pages of 64 KiB.
    const alignments = new Set(text.match(/(?<=^ +LOAD .* )0x\w+$/gm));
    expect([...alignments]).toEqual([target.arch === 'arm64' ? '0x10000' : '0x1000']);
  });

  test("exports only its entry points, and copies with libc's routines", async () => {
    const symbols = await symbolsOf(target);
    const names = (imported) =>
      symbols.filter((symbol) => symbol.imported === imported).map(({ name }) => name.split('@')[0]);
    expect(names(false).sort()).toEqual(['napi_register_module_v1', 'node_api_module_get_api_version_v1']);
    expect(names(true)).toEqual(expect.arrayContaining(['memcpy', 'memmove', 'memset']));
  });
});

describe.for(TARGETS.filter(({ libc }) => libc === 'glibc'))('$name', (target) => {
  test('needs only Node and glibc 2.28', async () => {
    const libraries = (await readelf(target, '-d')).match(/(?<=Shared library: \[)[^\]]+/g);
    expect(libraries.filter((name) => !/^(lib(c|m|dl|pthread)\.so|ld-linux)/.test(name))).toEqual([]);
    const suits = (name) => FROM_NODE.test(name) || Number(/@GLIBC_2\.(\d+)/.exec(name)?.[1]) <= 28;
    const needed = (await symbolsOf(target)).filter(
      ({ imported, binding }) => imported && binding !== 'WEAK',
    );
    expect(needed.length).toBeGreaterThan(100);
    expect(needed.filter(({ name }) => !suits(name))).toEqual([]);
  });

  test('carries a stream in Node', async () => {
    if (target.arch === 'arm64') return expectStream(emulated('usr/bin/node'), target);
    const file = 'x86_64-conda-linux-gnu/sysroot/lib64/ld-2.28.so';
    const loader = fromConda('sysroot-x64', file, ['sysroot_linux-64=2.28']);
    const node = fromConda('node-22', 'bin/node', ['nodejs=22']);
    await expectStream([loader, '--library-path', path.dirname(loader), node], target);
  });
});

// Neither Debian nor conda-forge has a Node for musl, so the parts are tried separately.
describe.for(TARGETS.filter(({ libc }) => libc === 'musl'))('$name', (target) => {
  const isArm = target.arch === 'arm64';
  const loader = () => (isArm ? emulated('lib/ld-musl-aarch64.so.1') : ['/lib/ld-musl-x86_64.so.1']);
  const handOver = path.join(project, target.objects, 'hand-over');

  beforeAll(() => {
    const objects = fs
      .readdirSync(path.join(project, target.objects))
      .filter((file) => file.endsWith('.o') && !file.startsWith('addon'))
      .map((file) => `${target.objects}/${file}`);
    const source = ['-Itest/native', 'test/native/threads/hand_over.cc'];
    return local.run([
      ...compilerFor(target),
      '-dynamic',
      ...source,
      ...objects,
      ...runtimeFor(target),
      '-o',
      handOver,
    ]);
  });

  test("musl's loader finds all that it needs, but for Node's own", async () => {
    const { stderr } = await local.spawn([...loader(), '--list', installed(app, target.binary)]).exit();
    const missing = stderr
      .trim()
      .replace(/^Error relocating \S+ (\S+): symbol not found$/gm, '$1')
      .split('\n');
    expect(missing).toContain('napi_create_function');
    expect(missing.filter((name) => !FROM_NODE.test(name))).toEqual([]);
  });

  test("its engine's object files carry checked streams on musl", async () => {
    expect(await local.run([...loader(), handOver, '10'])).toContain('10 rounds ran clean');
  });

  // On arm64, the two libraries' pthread types differ in size.
  if (isArm) return;

  test('is chosen for a Node that is linked to musl, and carries a stream with glibc standing in', async () => {
    const standIn = fs.mkdtempSync(`${app}/lib-`);
    // Node has loaded all the rest, but glibc has this one only in a static library.
    const atexit = `extern "C" int __cxa_atexit(void (*)(), void*, void*);
      extern "C" int atexit(void (*run)()) { return __cxa_atexit(run, nullptr, nullptr); }`;
    fs.writeFileSync(`${standIn}/libc.cc`, atexit);
    await local.run([
      ...compilerFor(target),
      '-shared',
      '-nostdlib',
      `${standIn}/libc.cc`,
      '-o',
      `${standIn}/libc.so`,
    ]);
    await expectStream([process.execPath], target, { LD_LIBRARY_PATH: standIn, PRETEND_NODE: handOver });
  });
});
