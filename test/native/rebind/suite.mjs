// The tests of rebinding, for any compiler and C library.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { local, project } from '../../support/index.mjs';

const LAZY = '-Wl,-z,lazy,-z,relro';
const NOW = '-Wl,-z,now,-z,relro';
const PIE = ['-fPIE', '-pie'];
const FIXED = ['-no-pie'];

const LINKINGS = [
  { name: 'lazy', both: [LAZY], program: PIE },
  { name: 'bound at load', both: [NOW], program: PIE },
  { name: 'without a PLT', both: [NOW, '-fno-plt'], program: PIE },
  { name: 'without RELRO', both: ['-Wl,-z,now,-z,norelro'], program: PIE },
  { name: 'lazy, at a fixed address', both: [LAZY], program: FIXED },
  { name: 'lazy, with a canonical PLT entry', both: [LAZY], program: [...FIXED, '-DCANONICAL'] },
  { name: 'bound at load, with a canonical PLT entry', both: [NOW], program: [...FIXED, '-DCANONICAL'] },
];

const source = (file) => path.join(import.meta.dirname, file);

/** `cc()` and `cxx()` give the compilers' commands, and `launch(env)` what runs their programs in that environment. */
export function testRebinding({ libc, cc, cxx, launch }) {
  let directory;
  const compile = (compiler, output, ...args) =>
    local.run([...compiler, ...args, '-o', output], { cwd: directory });
  const compileLibrary = (output, ...args) => compile(cc(), output, '-O0', '-shared', '-fPIC', ...args);

  beforeAll(async () => {
    directory = fs.mkdtempSync(path.join(tmpdir(), 'sdp-net-rebind-'));
    const native = path.join(project, 'native');
    const sources = [source('copy.cc'), `${native}/addon/rebind.cc`, `${native}/addon/loaded_object.cc`];
    await compile(cxx(), 'copy-1.so', `-I${native}`, '-shared', '-fPIC', '-fvisibility=hidden', ...sources);
    fs.copyFileSync(`${directory}/copy-1.so`, `${directory}/copy-2.so`);
    await compileLibrary('preloaded.so', source('preloaded.c'));
    await compileLibrary(
      'provider.so',
      source('provider.c'),
      `-Wl,--version-script=${source('provider.map')}`,
    );
  });
  afterAll(() => fs.rmSync(directory, { recursive: true, force: true }));

  /** Builds the program, and returns a function that runs it and resolves to its lines. */
  function programLinked({ name, both, program }) {
    const suffix = name.replace(/\W+/g, '-');
    beforeAll(async () => {
      const libraries = [`./library-${suffix}.so`, './provider.so'];
      await compileLibrary(libraries[0], ...both, source('library.c'), libraries[1]);
      const inputs = [source('program.c'), ...libraries, '-ldl', '-pthread'];
      await compile(cc(), `program-${suffix}`, '-O0', ...both, ...program, ...inputs);
      const symbols = await local.run(['readelf', '-W', '--dyn-syms', `${directory}/program-${suffix}`]);
      const [, address] = /: (\w+) .* UND atoi\b/.exec(symbols);
      expect(/[^0]/.test(address)).toBe(program.includes('-DCANONICAL'));
    });
    return async (steps, env = {}) => {
      const command = [
        ...launch({ LD_LIBRARY_PATH: '.', ...env }),
        `./program-${suffix}`,
        ...steps.split(' '),
      ];
      return (await local.run(command, { cwd: directory })).trim().split('\n');
    };
  }

  describe.for(LINKINGS)('$name', (linking) => {
    const run = programLinked(linking);
    const preloaded = { LD_PRELOAD: './preloaded.so' };

    test('diverts calls that have never been made, and the next ones', async () => {
      expect(await run('rebind call call')).toEqual(['ok', '71 71 71', '71 71 71']);
    });

    test('diverts calls that have been made before', async () => {
      expect(await run('call rebind call')).toEqual(['7 7 7', 'ok', '71 71 71']);
    });

    test('goes on to a preloaded library', async () => {
      expect(await run('rebind call call', preloaded)).toEqual(['ok', '91 91 91', '91 91 91']);
    });

    test('chains two copies, and neither is installed twice', async () => {
      const lines = await run('rebind rebind rebind-second rebind rebind-second restore restore-second call');
      expect(lines).toEqual([...Array(5).fill('ok'), '712 712 712']);
    });

    test('chains two copies that rebind at once, while another thread calls', async () => {
      for (let round = 0; round < 10; round++) {
        const [, ...lines] = await run('call race call');
        expect(lines).toEqual(['0 wrong', expect.stringMatching(/^(712|721) \1 \1$/)]);
      }
    });

    test('changes nothing if a required name is not imported', async () => {
      expect(await run('require-missing call')).toEqual([expect.stringContaining('import missing'), '7 7 7']);
    });

    test('leaves each page protected as it was', async () => {
      const [before, outcome, after] = await run('protections rebind protections');
      expect(before).toContain('r--');
      expect([outcome, after]).toEqual(['ok', before]);
    });

    test('leaves a variable that the program has assigned to', async () => {
      expect(await run('assign rebind call')).toEqual(['ok', '71 71 8']);
    });

    if (libc === 'glibc') {
      test('goes on to the version that was imported', async () => {
        expect(await run('use-versioned rebind call-versioned')).toEqual(['ok', '31']);
      });
    }
  });

  describe('in particular', () => {
    const lazy = programLinked({ ...LINKINGS[0], name: 'particular lazy' });
    const bound = programLinked({ ...LINKINGS[1], name: 'particular bound' });

    test('leaves a library that holds no anchor', async () => {
      expect(await bound('rebind-program call')).toEqual(['ok', '71 7 7']);
    });

    test("gives libc's function for a name that nothing imports", async () => {
      expect(await bound('rebind call-unused')).toEqual(['ok', '7']);
    });

    test('changes nothing if the second page may not be made writable', async () => {
      const env = { LD_PRELOAD: './preloaded.so', REFUSE: '1' };
      const [before, ...lines] = await bound('protections rebind protections call', env);
      expect(lines).toEqual(['mprotect: Permission denied', before, '9 9 9']);
    });

    // musl's loader binds everything at load.
    if (libc !== 'glibc') return;

    test.for(['restore restore-second', 'restore-second restore'])(
      'undoes a lazy binding that was under way, by %s',
      async (restore) => {
        const steps = `use-indirect rebind-during-binding call-indirect call-indirect ${restore} call-indirect`;
        expect(await lazy(steps)).toEqual(['ok', 'ok', '5', '5', '512']);
      },
    );
  });
}
