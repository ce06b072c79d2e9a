import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { project } from '../support/index.mjs';
import {
  install,
  installed,
  NO_COMPILER,
  newProject,
  outcome,
  remove,
  run,
  SDP_NET,
  start,
  tarball,
  typeScriptOutcomes,
  WAYS_IN,
  wayUnderLibrary,
} from './consumer.mjs';

const PREBUILD = `prebuilds/linux-${process.arch}/sdp-net.glibc.node`;
const ON_SHM = { text: 'hello', transport: 'shm', stderr: '' };
const ON_TCP = { text: 'hello', transport: 'tcp', reason: 'SDP_NO_ADDON' };
const WARNED = expect.stringMatching(/^[^\n]*SDP_NO_ADDON[^\n]*npm run compile[^\n]*\n\(Use[^\n]*\n$/);
let packed;
let app;

beforeAll(async () => {
  packed = await tarball();
  app = await install(packed, NO_COMPILER);
});
afterAll(() => app && remove(app));

async function doctor(env) {
  const { stdout, status } = await start(app, [...SDP_NET, 'doctor', '--json'], env).exit();
  return { status, ...JSON.parse(stdout) };
}

test('is small, and holds only what runs, builds or describes it', async () => {
  expect(fs.statSync(packed).size).toBeLessThan(1_600_000);
  const { stdout } = await run(app, ['tar', 'tzf', packed]);
  const files = stdout.trim().replaceAll('package/', '').split('\n');
  const expected = /^(dist\/|native\/|docs\/|(package\.json|(README|CHANGELOG|CONTRIBUTING)\.md|LICENSE)$)/;
  expect(files.filter((file) => !expected.test(file)).sort()).toEqual([
    expect.stringMatching(/^prebuilds\/.+\/libsdp-net\.so$/),
    PREBUILD,
  ]);
  expect(files).toEqual(expect.arrayContaining(['docs/api.md', 'docs/troubleshooting.md']));
});

test.for([[[]], [['--ignore-scripts']]])(
  'npm install %j gives no warning, and a package that works',
  async ([flags]) => {
    const directory = newProject();
    onTestFinished(() => remove(directory));
    const { stderr } = await run(directory, ['npm', 'install', ...flags, packed], NO_COMPILER);
    expect(stderr).toBe('');
    expect(await outcome(directory, ['node', 'esm.mjs'])).toEqual(ON_SHM);
  },
);

test('runs no script, even when installed from a lock file', async () => {
  expect(fs.readFileSync(path.join(app, 'package-lock.json'), 'utf8')).not.toContain('hasInstallScript');
  const { stdout } = await run(app, ['npm', 'ci', '--foreground-scripts'], NO_COMPILER);
  expect(stdout).not.toContain('> ');
  expect(fs.existsSync(installed(app, 'build'))).toBe(false);
});

test('has a stripped binary that loads without the RDMA libraries', async () => {
  const { stdout } = await run(app, ['readelf', '--wide', '-S', '-d', installed(app, PREBUILD)]);
  expect(stdout).not.toContain('.symtab');
  expect(stdout.match(/Shared library: .*/g).join()).not.toMatch(/verbs|rdma/);
});

test.for(WAYS_IN)('uses shm through %s', async ([, command]) => {
  expect(await outcome(app, command)).toEqual(ON_SHM);
});

test('has a library that works', async () => {
  expect(await wayUnderLibrary(app)).toBe('shm');
});

test('has types for both kinds of module', async () => {
  const expected = { state: 'established', transport: 'shm', ends: 2, stderr: '' };
  expect(await typeScriptOutcomes(app)).toEqual([expected, expected]);
});

test('works from only the files that @vercel/nft traces', async () => {
  // It is not among our own tools, since its command would hide the firewall's nft from the other tests.
  const tracer = await install('@vercel/nft@1');
  onTestFinished(() => remove(tracer));
  const { nodeFileTrace } = createRequire(`${tracer}/`)('@vercel/nft');
  for (const file of ['esm.mjs', 'commonjs.cjs']) {
    const standalone = newProject();
    onTestFinished(() => remove(standalone));
    const { fileList } = await nodeFileTrace([path.join(app, file)], { base: app });
    for (const each of fileList) fs.cpSync(path.join(app, each), path.join(standalone, each));
    expect(await outcome(standalone, ['node', file])).toEqual(ON_SHM);
  }
});

test('satisfies publint and arethetypeswrong', async () => {
  const tool = (name, ...args) => run(app, [path.join(project, 'node_modules/.bin', name), ...args]);
  expect((await tool('publint', '--strict', packed)).stdout).not.toMatch(/Errors|Warnings/);
  expect((await tool('attw', '--no-definitely-typed', packed)).stdout).toContain('No problems found');
});

test('uses shm where the RDMA libraries do not load', async () => {
  const env = { LD_LIBRARY_PATH: fs.mkdtempSync(path.join(app, 'lib-')) };
  for (const name of ['libibverbs.so.1', 'librdmacm.so.1'])
    fs.writeFileSync(path.join(env.LD_LIBRARY_PATH, name), '');
  expect(await outcome(app, ['node', 'esm.mjs'], env)).toEqual(ON_SHM);
  const report = await doctor(env);
  expect(report).toMatchObject({ status: 0, healthy: true, transports: ['shm', 'tcp'] });
  expect(report.checks.at(-1)).toMatchObject({
    name: 'RDMA libraries',
    status: 'absent',
    detail: expect.stringContaining('.so.1'),
  });
});

/** Until the test ends. */
function replacePrebuild(contents) {
  const file = installed(app, PREBUILD);
  const original = fs.readFileSync(file);
  onTestFinished(() => fs.writeFileSync(file, original));
  if (contents) fs.writeFileSync(file, contents);
  else fs.rmSync(file);
}

/** Only once npx has done its part, since npm would believe it too. */
function pretendPlatform(name) {
  const source = `if (!/np[mx]/.test(require('path').basename(process.argv[1]))) Object.defineProperty(process, 'platform', { value: '${name}' });`;
  const file = path.join(app, `${name}.cjs`);
  fs.writeFileSync(file, source);
  return { NODE_OPTIONS: `--require ${file}` };
}

describe.for([
  ['with the binary missing', () => replacePrebuild(), /No native build/, WARNED],
  [
    'with a binary that does not load',
    () => replacePrebuild('not a library'),
    /sdp-net\.glibc\.node/,
    WARNED,
  ],
  ['on macOS', () => pretendPlatform('darwin'), /needs Linux, and this is darwin/, ''],
])('%s', ([, arrange, cause, stderr]) => {
  test('is plain net, with a reason', async () => {
    const env = arrange();
    const outcomes = await Promise.all(WAYS_IN.map(([, command]) => outcome(app, command, env)));
    expect(outcomes).toEqual(WAYS_IN.map(() => ({ ...ON_TCP, stderr })));
  });

  test('has a doctor that names the cause', async () => {
    const report = await doctor(arrange());
    expect(report).toMatchObject({ status: 1, healthy: false, transports: ['tcp'] });
    expect(report.checks[0]).toMatchObject({ status: 'failed', detail: expect.stringMatching(cause) });
  });
});

test('builds where it is installed, and then prefers that build to the prebuilt one', async () => {
  replacePrebuild('for some other machine');
  onTestFinished(() => remove(installed(app, 'build')));
  await run(app, ['npm', 'explore', 'sdp-net', '--', 'npm', 'run', 'compile']);
  expect(await outcome(app, ['node', 'esm.mjs'])).toEqual(ON_SHM);
});

test('the lock file names no registry', () => {
  expect(fs.readFileSync(path.join(project, 'package-lock.json'), 'utf8')).not.toContain('"resolved"');
});
