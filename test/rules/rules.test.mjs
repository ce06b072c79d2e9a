import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import net from 'sdp-net';
import { afterAll, expect, test } from 'vitest';
import { programNames } from '../../dist/config/program.js';
import { requireRules } from '../../dist/config/rules.js';
import { policy } from '../../dist/platform/policy.js';
import { copyOfPackage, local } from '../support/index.mjs';

const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'sdp-rules-'));
afterAll(() => fs.rmSync(dir, { recursive: true }));

function loadRules(file) {
  const rules = requireRules(file, true);
  return {
    match({ role, address, port, namesNoHost = false, programs }) {
      const profile = policy.createProfile(net.configure(), rules, programs);
      return policy.chooseTransports(profile, role === 'server', address, port, namesNoHost);
    },
  };
}

function load(text) {
  fs.writeFileSync(`${dir}/sdp.conf`, text);
  return loadRules(`${dir}/sdp.conf`);
}
const query = { role: 'client', address: '192.0.2.7', port: 80, programs: ['node', 'api.js'] };

test.each([
  ['use tcp client * *:80\nuse sdp client * *:*', {}, 'tcp'],
  ['use sdp listen * *:*', {}, 'both'],
  ['log min-level 9 destination file sdp.log', {}, 'sdp'],
  ['use sdp connect a[o-q]?.* 192.0.2.5/24:70-80', {}, 'sdp'],
  ['use sdp client [!an]* *:*', {}, 'both'],
  ['use sdp client caf?.js *:*', { programs: ['café.js'] }, 'sdp'],
  ['use\u00a0sdp\u3000client * *:*', {}, 'sdp'],
  ['use sdp client * ::ffff:192.0.2.0/125:*', {}, 'sdp'],
  ['use sdp client * 192.0.2.0/30:*', {}, 'both'],
  ['use sdp client * 192.0.2.7:*\nuse tcp client * *:*', { address: 'example.test' }, 'tcp'],
  ['use sdp client 192.0.2.7:80', { address: '::ffff:192.0.2.7' }, 'sdp'],
  ['use sdp client * FE80::/64:80', { address: 'fe80::1%eth0' }, 'sdp'],
  ['use sdp client * ::/0:*', {}, 'both'],
  ['use sdp client * 0.0.0.0:*', { address: '::1' }, 'sdp'],
  ['use sdp client * *:90-70', {}, 'both'],
  ['connect 192.0.2.0/24 -80', {}, 'sdp'],
  ['connect 192.0.2.0/24 81-*', {}, 'tcp'],
  ['use tcp client * localhost:80', { address: '127.0.0.1' }, 'tcp'],
  ['use tcp client * localhost:80', {}, 'both'],
  ['bind 192.0.2.0/24 *', { role: 'server', port: 0 }, 'sdp'],
  ['bind 192.0.2.0/24 1024-*', { role: 'server', port: 0 }, 'tcp'],
  ['bind 192.0.2.0/24 *', { role: 'server', address: '0.0.0.0' }, 'tcp'],
  ['bind 192.0.2.0/24 *', { role: 'server', address: '::', namesNoHost: true }, 'tcp'],
  ['bind 0.0.0.0 *', { role: 'server', address: '::', namesNoHost: true }, 'sdp'],
  ['bind 0.0.0.0 *', { role: 'server', address: '::' }, 'tcp'],
  ['BIND * *', { role: 'server', port: 0 }, 'sdp'],
  ['connect localhost 80', { address: '127.0.0.1' }, 'sdp'],
  ['connect localhost 80', {}, 'tcp'],
])('%j with %j gives %s', (text, change, use) => {
  expect(load(text).match({ ...query, ...change }).use).toBe(use);
});

test('reads a file as Windows saves it, and names the line that fits', () => {
  const rules = load('\ufeff# rules\r\n\r\n USE\tSdp Client * *:80 # web');
  expect(rules.match(query)).toEqual({
    use: 'sdp',
    rule: { line: 3, text: 'USE Sdp Client * *:80' },
    transports: ['shm', 'rdma'],
  });
});

test.each([
  ['\nuse \x1b[2J client * *:*', 'sdp.conf, line 2: expected sdp, tcp or both, found "\\u{1b}[2J"'],
  ['use \u009b\u202e client * *:*', 'found "\\u{9b}\\u{202e}"'],
  ['# one\r# two\r\nbind *', 'line 3: expected PORT, LOW-HIGH or *, found nothing'],
  ['use sdp client * *:65536', 'a port from 0 to 65535'],
  ['use sdp client * no$name:80', 'an IP address'],
  ['use sdp client [z-a] *:*', 'a program pattern'],
  ['bind * *\nuse sdp client * *:*', 'line 2: expected bind or connect'],
  ['bind 192.0.2.0/0 *', 'a prefix length from 1 to 32'],
  ['bind 192.0.2 *', 'an IP address'],
  ['log destination', 'stderr, syslog or file'],
  ['# nothing', 'has no rules'],
  [Buffer.from('bind * *', 'utf16le'), 'save it as UTF-8'],
])('refuses %j', (text, cause) => {
  const error = { code: 'ERR_SDP_RULES', message: expect.stringContaining(cause) };
  expect(() => load(text)).toThrow(expect.objectContaining(error));
});

test('refuses a missing file, and anything over 1 MiB', () => {
  expect(() => loadRules(`${dir}/absent`)).toThrow(/absent.*ENOENT/);
  expect(() => loadRules(dir)).toThrow('EISDIR');
  expect(() => loadRules('/dev/null\0')).toThrow('EINVAL');
  expect(load('connect * * #'.padEnd(2 ** 20)).match(query).use).toBe('sdp');
  expect(() => load('connect * * #'.padEnd(2 ** 20 + 1))).toThrow('larger than 1 MiB');
  expect(() => loadRules('/dev/zero')).toThrow('larger than 1 MiB');
});

test("a process goes by Node's name and its script's", () => {
  expect(programNames()).toEqual(expect.arrayContaining(['node', path.basename(process.argv[1])]));
});

test('without the addon, a program runs on TCP and is warned that its rules are ignored', async () => {
  fs.writeFileSync(`${dir}/sdp.conf`, 'use sdp server * *:*');
  async function listen({ require }, root) {
    Object.defineProperty(process, 'platform', { value: 'darwin' });
    const server = require(root).createServer().listen(0, '127.0.0.1').unref();
    await require('node:events').once(server, 'listening');
    return server.transports;
  }
  const env = { SDP_RULES: `${dir}/sdp.conf` };
  const child = local.node(listen, { args: [copyOfPackage({ addon: false })], env });
  expect(await child.result()).toEqual(['tcp']);
  expect(child.stderr).toMatch(/SDP_RULES_IGNORED.*sdp\.conf/);
});
