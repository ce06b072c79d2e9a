// SDP_DISABLE is what an operator reaches for when all else is in doubt.
import { describe, expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { directoryOf, ON_SHM, onTcp, PATIENT, printEcho } from './support.mjs';

const NO_ADDON =
  "if (/sdp.net.*\\.node/.test(fs.readFileSync('/proc/self/maps', 'utf8'))) process.exitCode = 1;";

describe.for([
  ['the preload', ['--require', `${project}/dist/register.js`], "require('node:net')"],
  ['the import', [], "require('sdp-net')"],
])('%s', ([, flags, net]) => {
  const run = (env, program) => local.spawn([process.execPath, ...flags, '-e', program], { env }).exit();

  test.for([
    [
      'a rule and a variable that forbid TCP',
      'use sdp client * *:*\nuse sdp server * *:*',
      { SDP_TRANSPORTS: 'shm' },
    ],
    ['a rule file that is wrong', 'nonsense', {}],
    ['variables that are wrong', '', { SDP_TRANSPORTS: 'udp', SDP_TOS: 'x', SDP_WARN_ON_FALLBACK: '1' }],
  ])('uses TCP with no addon and no warning, despite %s', async ([, rules, variables]) => {
    const env = { SDP_DISABLE: '1', SDP_RULES: `${directoryOf({ rules })}/rules`, ...variables };
    expect(await run(env, printEcho(net, "{ transports: ['shm'] }") + NO_ADDON)).toMatchObject({
      status: 0,
      stderr: '',
      messages: [onTcp('SDP_DISABLED')],
    });
  });

  test.for([
    ['0', ON_SHM],
    ['', ON_SHM],
    ['FALSE', ON_SHM],
    [' Yes\r', onTcp('SDP_DISABLED')],
  ])('reads the value %j', async ([value, expected]) => {
    expect((await run({ ...PATIENT, SDP_DISABLE: value }, printEcho(net))).messages).toEqual([expected]);
  });
});
