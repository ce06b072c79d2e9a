// What the library is, how it is set up, and how it shows.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BIN, cli } from '../cli/cli.mjs';
import { local, project } from '../support/index.mjs';
import {
  asUser,
  connectionsOf,
  folder,
  LIBRARY,
  needsRootAnd,
  nodeUnderBoth,
  program,
  startEcho,
  stat,
  underLibrary,
  visitEcho,
  wayOf,
} from './support.mjs';

async function waysBetween(serverOptions, clientOptions) {
  const { server, port } = await startEcho(serverOptions);
  const client = await visitEcho(port, clientOptions);
  const reason = (await connectionsOf(client.pid))[0]?.fallbackReason?.code;
  return { ways: [await wayOf(client), await wayOf(server)], reason, stderr: server.stderr + client.stderr };
}
const JOINED = { ways: ['shm', 'shm'], stderr: '' };
const ON_TCP = { ways: ['tcp', 'tcp'], stderr: '' };

function file(name, text) {
  writeFileSync(`${folder}/${name}`, text);
  return `${folder}/${name}`;
}

test('it needs only libc, and exports only the calls that it hooks', async () => {
  const needed = (await local.run(['readelf', '-d', LIBRARY])).match(/(?<=Shared library: \[)[^\]]+/g);
  expect(needed.filter((name) => !/^(lib(c|m|dl|pthread)\.so|ld-linux)/.test(name))).toEqual([]);
  const hooked = readFileSync(`${project}/native/hooks/calls.def`, 'utf8').match(/(?<=^SDP_\w+\()\w+/gm);
  const exported = await local.run(['nm', '-D', '--defined-only', '--format=just-symbols', LIBRARY]);
  expect(exported.trim().split('\n').sort()).toEqual([...hooked, 'vfork'].sort());
});

test('two programs join, and one that is alone stays on TCP with the reason', async () => {
  expect(await waysBetween(underLibrary(), underLibrary())).toMatchObject(JOINED);
  expect(await waysBetween({}, underLibrary())).toEqual({ ...ON_TCP, reason: 'SDP_NO_LISTENER' });
  expect(await waysBetween(underLibrary(), {})).toMatchObject(ON_TCP);
});

test.for([
  ['a bad variable', () => ({ SDP_RECV_WINDOW: 'many\nlines' }), /SDP_RECV_WINDOW/],
  ['an unknown user', () => ({ SDP_ALLOW_USERS: 'no-such-user' }), /SDP_ALLOW_USERS/],
  ['a bad rule', () => ({ SDP_RULES: file('bad', 'use tcp client * *:*\nuse fast') }), /bad.*line 2/],
  ['a missing rule file', () => ({ SDP_RULES: '/no/such/file' }), /\/no\/such\/file/],
])('%s gives one line, and TCP', async ([, env, cause]) => {
  const { ways, stderr } = await waysBetween(underLibrary(), underLibrary(env()));
  expect(ways).toEqual(ON_TCP.ways);
  expect(stderr).toMatch(/^sdp-net: .* This program stays on TCP\.\n$/);
  expect(stderr).toMatch(cause);
  expect(await local.spawn(['true'], underLibrary(env())).exit()).toMatchObject({ status: 0, stderr: '' });
});

test.for([
  ['echo', ON_TCP],
  ['another', JOINED],
])('a rule that keeps the program %s on TCP is followed', async ([name, expected]) => {
  const SDP_RULES = file('rules', `\ufeffuse tcp client ${name} *:*\r\nuse both client * *:*\r\n`);
  expect(await waysBetween(underLibrary(), underLibrary({ SDP_RULES }))).toMatchObject(expected);
});

test.for([
  ['neither lists the other', '', '', { ...ON_TCP, reason: 'SDP_OTHER_USER' }],
  ['only one does', 'root', '', { ...ON_TCP, reason: 'SDP_OTHER_USER' }],
  ['each names the other', 'bin, root', 'daemon', JOINED],
  ['both take anyone', '*', '*', JOINED],
])('between two users, where %s', async ([, serverAllows, clientAllows, expected], context) => {
  needsRootAnd(context);
  // The checkout may be out of that user's reach, but a folder that is already current is not.
  const server = local.spawn([...asUser('daemon'), './echo', 'serve'], {
    ...underLibrary({ SDP_ALLOW_USERS: serverAllows }),
    cwd: program(''),
  });
  const client = await visitEcho(await server.next(), underLibrary({ SDP_ALLOW_USERS: clientAllows }));
  const reason = (await connectionsOf(client.pid))[0].fallbackReason?.code;
  expect({ ways: [await wayOf(client), await wayOf(server)], reason, stderr: '' }).toEqual(expected);
});

test('a static program works on TCP, as the client or the server of one with the library', async () => {
  for (const [serverName, clientName] of [
    ['echo-static', 'echo'],
    ['echo', 'echo-static'],
  ]) {
    const { server, port } = await startEcho(underLibrary(), serverName);
    const client = await visitEcho(port, underLibrary(), clientName);
    expect([await wayOf(client), await wayOf(server)]).toEqual(ON_TCP.ways);
  }
});

test('stat shows the listeners, connections and totals', async () => {
  const { server, port } = await startEcho(underLibrary());
  expect(await stat(server.pid)).toMatchObject([{ program: 'echo', listeners: [{ port }], connections: [] }]);
  const client = await visitEcho(port, underLibrary());
  const moved = { bytesRead: 5e6, bytesWritten: 5e6 };
  expect(await stat(server.pid)).toMatchObject([
    {
      connections: [{ transport: 'shm', localPort: port, ...moved }],
      totals: { transports: { shm: { open: 1, ...moved } } },
    },
  ]);
  const { stdout } = await cli(['stat']);
  expect(stdout).toMatch(new RegExp(`^${client.pid} +echo +shm +established .* 127.0.0.1:${port} `, 'm'));
});

test.for([
  [[], 'shm'],
  [['--node-only'], 'tcp'],
])('run %j puts a program on %s', async ([flags, way]) => {
  const under = [process.execPath, BIN, 'run', ...flags, '--'];
  const { port } = await startEcho(underLibrary());
  expect(await wayOf(await visitEcho(port, { under }))).toBe(way);
});

test('a Node process that has both has one engine, and serves a program with the library', async () => {
  async function serve({ require, send }) {
    const { once } = require('node:events');
    const { readdirSync, readFileSync } = require('node:fs');
    const server = require('node:net').createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    send(server.address().port);
    const [socket] = await once(server, 'connection');
    server.close();
    await once(socket.pipe(socket), 'end');
    const threads = readdirSync('/proc/self/task').map((id) =>
      readFileSync(`/proc/self/task/${id}/comm`, 'utf8'),
    );
    return [socket.transport, threads.filter((name) => name === 'sdp-net\n').length];
  }
  const server = nodeUnderBoth(serve);
  expect(await wayOf(await visitEcho(await server.next(), underLibrary()))).toBe('shm');
  expect(await server.result()).toEqual(['shm', 1]);
});

test('a Node process that has only the library loses no byte', async () => {
  async function visit({ require }, port) {
    const { readPattern, writePattern } = require('./test/support/data.cjs');
    const socket = require('node:net').connect(port, '127.0.0.1');
    const [, read] = await Promise.all([
      writePattern(socket, 20e6).then(() => socket.end()),
      readPattern(socket),
    ]);
    return read;
  }
  const { port } = await startEcho(underLibrary());
  expect(await local.node(visit, { ...underLibrary(), args: [port] }).result()).toBe(20e6);
});
