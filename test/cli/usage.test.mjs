import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { project } from '../support/index.mjs';
import { cli } from './cli.mjs';

test('--version', async () => {
  const { version } = JSON.parse(readFileSync(`${project}/package.json`, 'utf8'));
  expect(await cli(['--version'])).toMatchObject({ status: 0, stdout: `${version}\n` });
});

test('--help lists the commands, and each has its own, whatever the settings', async () => {
  const env = { SDP_TOS: 'nonsense' };
  const names = (await cli(['--help'], { env })).stdout.match(/(?<=^ {2})[a-z]+/gm);
  expect(names.join(' ')).toBe('survey run compare stat capture doctor library explain bench cat');
  for (const name of names) {
    const { status, stdout } = await cli([name, '--help'], { env });
    expect([status, stdout]).toEqual([0, expect.stringContaining(`Usage: sdp-net ${name}`)]);
  }
});

test.for([
  ['constructor', /Unknown command "constructor"/],
  ['doctor --jsno', /Unknown option '--jsno'\nTry: sdp-net doctor --help/],
  ['doctor a:1 b:2', /Unexpected argument "b:2"/],
  ['doctor -t udp', /--transports must be a list of one or more of shm, rdma, tcp/],
  ['doctor --verify', /Expected HOST, or --listen/],
  ['doctor --listen', /need --verify/],
  ['cat', /Expected HOST:PORT/],
  ['cat host:65536', /not an address/],
  ['cat ::1:80', /not an address such as .*\[2001:db8::1\]:5000/],
  ['cat 1 --to 2', /--to needs --listen/],
  ['bench --time 0', /--time must be a number from 0.01 to 3600/],
  ['bench -t tcp', /needs shm or rdma/],
  ['stat \x1b[2J', /not "\\u\{1b\}\[2J"/],
  ['stat --port http', /--port must be a number/],
  ['capture', /Expected the PID/],
  ['survey 80', /Unexpected argument/],
  ['compare', /Expected a command/],
  ['compare -n 1 true', /--runs must be a number from 2 to 1000/],
  ['run', /Expected a command/],
  ['run --rules /no/such/file -- true', /Rule file \/no\/such\/file/],
])('%j is a mistake, with status 2', async ([line, message]) => {
  expect(await cli(line.split(' '))).toMatchObject({
    status: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

test('a bad setting gets one line, not a stack', async () => {
  const { status, stderr } = await cli(['doctor'], { env: { SDP_TOS: '256' } });
  expect([status, stderr]).toEqual([2, expect.stringMatching(/^sdp-net: .*SDP_TOS .* 0 to 255.*\n$/)]);
});
