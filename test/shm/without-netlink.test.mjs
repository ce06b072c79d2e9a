import { expect, test } from 'vitest';
import { scratch } from '../cli/cli.mjs';
import { drive, echoProcess, host, outcomeOf, outcomesAt, patient } from './common.mjs';

const under = ['python3', 'test/shm/without-netlink.py'];

test('the filter does forbid netlink', async () => {
  const interfaces = ({ require }) => require('node:os').networkInterfaces();
  await expect(drive({ under }).run(interfaces)).rejects.toThrow('uv_interface_addresses');
});

test.each([
  [host, host],
  ['::', host],
  ['::', '::1'],
])('two ends without it join, listening on %s and dialling %s', async (listening, host) => {
  const client = drive({ under });
  const { server, port } = await echoProcess({ under, where: { host: listening } });
  expect(await client.run(outcomeOf, { host, port, sdp: patient })).toBe('shm');
  expect(await outcomesAt(server, 1)).toEqual(['shm']);
});

test('a client without it stays on a Unix socket, and both ends give SDP_UNVERIFIED', async () => {
  const [path, sdp] = [`${scratch()}/app.sock`, { ...patient, unixPaths: true }];
  const client = drive({ under });
  const { server } = await echoProcess({ sdp, where: { path } });
  expect(await client.run(outcomeOf, { path, sdp })).toBe('SDP_UNVERIFIED');
  expect(await outcomesAt(server, 1)).toEqual(['SDP_UNVERIFIED']);
});

test('a server without it stays on a Unix socket, and gives SDP_UNVERIFIED', async () => {
  const [path, sdp] = [`${scratch()}/app.sock`, { unixPaths: true }];
  const client = drive();
  const { server } = await echoProcess({ under, sdp, where: { path } });
  expect(await client.run(outcomeOf, { path, sdp })).toBe('SDP_TIMEOUT');
  expect(await outcomesAt(server, 1)).toEqual(['SDP_UNVERIFIED']);
});
