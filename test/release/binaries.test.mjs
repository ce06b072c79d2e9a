// Each binary of the release tarball: what it holds, and what it needs.
import fs from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TARGETS } from '../../scripts/targets.mjs';
import { install, installed, NO_COMPILER, remove, tarball } from '../install/consumer.mjs';
import { local } from '../support/index.mjs';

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

describe.for(TARGETS.filter(({ libc }) => libc === 'glibc'))('$name', (machine) => {
  test.for([machine.binary, machine.library])('%s needs only Node and glibc 2.28', async (binary) => {
    const target = { binary };
    const libraries = (await readelf(target, '-d')).match(/(?<=Shared library: \[)[^\]]+/g);
    expect(libraries.filter((name) => !/^(lib(c|m|dl|pthread)\.so|ld-linux)/.test(name))).toEqual([]);
    const suits = (name) => FROM_NODE.test(name) || Number(/@GLIBC_2\.(\d+)/.exec(name)?.[1]) <= 28;
    const needed = (await symbolsOf(target)).filter(
      ({ imported, binding }) => imported && binding !== 'WEAK',
    );
    expect(needed.length).toBeGreaterThan(100);
    expect(needed.filter(({ name }) => !suits(name))).toEqual([]);
  });
});

describe.for(TARGETS.filter(({ libc }) => libc === 'musl'))('$name', (target) => {
  const isArm = target.arch === 'arm64';
  const loader = () => (isArm ? emulated('lib/ld-musl-aarch64.so.1') : ['/lib/ld-musl-x86_64.so.1']);

  test("musl's loader finds all that it needs, but for Node's own", async () => {
    const { stderr } = await local.spawn([...loader(), '--list', installed(app, target.binary)]).exit();
    const missing = stderr
      .trim()
      .replace(/^Error relocating \S+ (\S+): symbol not found$/gm, '$1')
      .split('\n');
    expect(missing).toContain('napi_create_function');
    expect(missing.filter((name) => !FROM_NODE.test(name))).toEqual([]);
  });
});
