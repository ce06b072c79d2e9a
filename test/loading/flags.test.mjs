// Node's own flags, and what a child inherits of them.
import { mkdirSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { directoryOf, ON_SHM, onTcp, PATIENT, printEcho, warningsIn } from './support.mjs';

const has = (flag) => process.allowedNodeEnvironmentFlags.has(flag);
const WAYS = [
  ['the preload', ['--require', `${project}/dist/register.js`], "require('node:net')"],
  ['the import', [], `require(${JSON.stringify(`${project}/dist/index.js`)})`],
];

describe.for(WAYS)('%s', ([, preload, net]) => {
  async function run(flags, before = '') {
    const child = local.spawn([process.execPath, ...flags, ...preload, '-e', before + printEcho(net)], {
      env: PATIENT,
    });
    const seen = JSON.parse(await child.result());
    return [seen, warningsIn(child.stderr).filter((line) => line.includes('SDP_'))];
  }

  test('starts with every deprecation made an error', async () => {
    expect(await run(['--throw-deprecation', '--pending-deprecation'])).toEqual([ON_SHM, []]);
  });

  const PERMISSION = [
    has('--permission') ? '--permission' : '--experimental-permission',
    ...(has('--allow-net') ? ['--allow-net'] : []),
  ];
  const reading = (folder) => `--allow-fs-read=${project}/${folder}`;

  test('works under the permission model, given its folder and addons', async () => {
    expect(await run([...PERMISSION, reading('*'), '--allow-addons'])).toEqual([ON_SHM, []]);
  });

  test.for([
    ['--allow-addons', [...PERMISSION, reading('*')]],
    ['--allow-fs-read', [...PERMISSION, reading('dist/*'), reading('package.json'), '--allow-addons']],
    ['without --no-addons', ['--no-addons']],
  ])('is plain net, and asks for %s, when that is what keeps its addon out', async ([remedy, flags]) => {
    expect(await run(flags)).toEqual([onTcp('SDP_NO_ADDON'), [expect.stringContaining(remedy)]]);
  });
});

test('a process that uses shared memory leaves child_process alone', async () => {
  const program = `const { spawnSync, ChildProcess } = require('node:child_process');
    const members = () => [require('node:child_process').spawnSync, ChildProcess.prototype.spawn];
    const before = members();
    require('sdp-net/register');
    process.on('exit', () => require('node:assert').deepStrictEqual(members(), before));
    require('sdp-net').configure({ transports: ['shm', 'tcp'] });
    ${printEcho("require('node:net')")}`;
  expect(JSON.parse(await local.run([process.execPath, '-e', program], { env: PATIENT }))).toEqual(ON_SHM);
});

test.for([
  ['--import sdp-net/register', ''],
  ['--import=sdp-net/register', ''],
  ['-r sdp-net/register', ''],
  ['--require ./node_modules/sdp-net/dist/register.js', ''],
  ['--no-warnings', '--import sdp-net/register'],
])(
  'after node %s, with NODE_OPTIONS=%j, a fork in another folder has the preload',
  async ([flags, options]) => {
    const elsewhere = directoryOf({ 'child.cjs': printEcho("require('node:net')") });
    const cwd = directoryOf({
      'parent.cjs': "require('node:child_process').fork('child.cjs', { cwd: process.argv[2] });",
    });
    mkdirSync(`${cwd}/node_modules`);
    symlinkSync(project, `${cwd}/node_modules/sdp-net`);
    const env = { ...PATIENT, NODE_OPTIONS: options };
    const parent = local.node('parent.cjs', { nodeArgs: flags.split(' '), args: [elsewhere], cwd, env });
    expect(JSON.parse(await parent.result())).toEqual(ON_SHM);
  },
);
