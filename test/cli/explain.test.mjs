import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { cli, scratch } from './cli.mjs';

const RULES = `# for the test
use tcp client * *:22
use sdp client api*.js 192.0.2.0/24:*
use sdp server * *:5000
`;

function rulesFile(text = RULES) {
  const file = `${scratch()}/libsdp.conf`;
  writeFileSync(file, text);
  return file;
}

test.for([
  ['[2001:db8::1]:22', { use: 'tcp', rule: { line: 2 }, transports: ['tcp'] }],
  ['192.0.2.7:80 --program src/api2.js', { use: 'sdp', rule: { line: 3 }, transports: ['shm', 'rdma'] }],
  ['192.0.2.7:80', { use: 'both', transports: ['shm', 'rdma', 'tcp'] }],
  ['--server 5000', { address: '::', use: 'sdp', rule: { line: 4 } }],
])('%s', async ([line, match]) => {
  const { messages } = await cli(['explain', '--json', '--rules', rulesFile(), ...line.split(' ')]);
  expect(messages).toMatchObject([{ matches: [match] }]);
});

test("quotes the line, from the environment's file", async () => {
  const LIBSDP_CONFIG_FILE = rulesFile();
  const { stdout } = await cli(['explain', 'localhost:22'], { env: { LIBSDP_CONFIG_FILE } });
  expect(stdout).toContain(
    `A client of 127.0.0.1:22\n  rule        ${LIBSDP_CONFIG_FILE}, line 2: use tcp client * *:22\n`,
  );
});

test('says when RDMA would be dialled directly', async () => {
  const explain = async (SDP_DIRECT_DIAL) =>
    (await cli(['explain', '127.0.0.1:80'], { env: { SDP_DIRECT_DIAL } })).stdout;
  expect(await explain('1')).toMatch(/^ +directDial +on/m);
  expect(await explain('0')).not.toContain('directDial');
});

test('names the line of a bad file', async () => {
  const ended = await cli(['explain', '--rules', rulesFile(`${RULES}use udp`), '80']);
  expect(ended).toMatchObject({ status: 2, stderr: expect.stringContaining('line 5') });
});
