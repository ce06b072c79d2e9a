// A future Node is played by a script that runs this one with another version number, and with something changed.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { directoryOf, ON_SHM, onTcp, PATIENT, printEcho, warningsIn } from './support.mjs';

const CODE = 'SDP_UNSUPPORTED_NODE';
const PROGRAM = printEcho("require('sdp-net')");

async function runOn(change, program = PROGRAM, { version = '99.0.0', inChildren = true } = {}) {
  const directory = directoryOf({
    node: `#!/bin/sh\nexec '${process.execPath}' --require "$(dirname "$0")/change.cjs" "$@"`,
    'change.cjs': `Object.defineProperty(process.versions, 'node', { value: '${version}' });
      if (${inChildren}) process.execPath = __dirname + '/node';
      require('node:fs').appendFileSync(__dirname + '/starts', require('node:worker_threads').isMainThread ? 'x' : '');
      const net = require('node:net');
      const { JSStream } = process.binding('js_stream');
      const { TLSWrap } = process.binding('tls_wrap');
      const replace = (object, name, make) => Object.defineProperty(object, name, { value: make(object[name]), writable: true });
      ${change}`,
  });
  const child = local.spawn([`${directory}/node`, '-e', program], { env: PATIENT });
  const seen = JSON.parse(await child.result());
  return { seen, warnings: warningsIn(child.stderr), proofs: readFileSync(`${directory}/starts`).length - 1 };
}

test('the newest Node that CI tests needs no proof, and the next does', async () => {
  const newest = Number(/other_nodes=\(.* (\d+)\)/.exec(readFileSync(`${project}/.ci/run`, 'utf8'))[1]);
  for (const proofs of [0, 1]) {
    const version = `${newest + proofs}.0.0`;
    expect(await runOn('', PROGRAM, { version })).toEqual({ seen: ON_SHM, warnings: [], proofs });
  }
});

test('the program sees nothing of the proof, and its workers need none', async () => {
  const program = `const seen = [];
    for (const name of ['net.client.socket', 'net.server.socket', 'child_process', 'sdp-net:fallback'])
      require('node:diagnostics_channel').subscribe(name, () => seen.push(name));
    require('node:async_hooks').createHook({ init: (id, type) => /TCP|TLS|JSS|SDP|Timeout/.test(type) && seen.push(type) }).enable();
    seen.push(require('sdp-net').stats().established);
    console.log(JSON.stringify(seen));
    new (require('node:worker_threads').Worker)("require('sdp-net')", { eval: true });`;
  expect(await runOn('', program)).toEqual({ seen: [{ rdma: 0, shm: 0, tcp: 0 }], warnings: [], proofs: 1 });
});

const RENAMED_SETTER = `TLSWrap.prototype.chooseVerifyMode = TLSWrap.prototype.setVerifyMode;
  replace(require('node:tls').TLSSocket.prototype, '_init', (init) => function (...args) {
    init.apply(this, args);
    this._handle.chooseVerifyMode(true, false);
  });`;

test.for([
  ['a TLS setter has a name of another kind', RENAMED_SETTER, /TLS: chooseVerifyMode would be lost/],
  [
    'a native reader does not ask isStreamBase',
    `const define = Object.defineProperty;
    Object.defineProperty = (object, name, how) => (name === 'isStreamBase' ? object : define(object, name, how));`,
    /trial failed: (HTTP|TLS)/,
  ],
  [
    'a status of 0 means failure',
    `replace(JSStream.prototype, 'finishWrite', (finish) => function (request) { finish.call(this, request, -32); })`,
    /trial failed: TLS/,
  ],
  [
    'a native reader aborts',
    `replace(JSStream.prototype, 'readBuffer', () => () => process.kill(process.pid, 'SIGKILL'))`,
    /HTTP: SIGKILL/,
  ],
  [
    'a Socket refuses a handle of ours',
    `net.Socket = new Proxy(net.Socket, { construct(Socket, [options]) { if (options?.handle) throw new Error('no'); return new Socket(options); } })`,
    /new Socket\(\{ handle \}\)/,
  ],
  [
    'JSStream is no class',
    `const { binding } = process; process.binding = (name) => name === 'js_stream' ? { JSStream: {} } : binding(name)`,
    /readBuffer/,
  ],
  ['process.binding is gone', 'delete process.binding', /JSStream/],
  ['no child can be started', "process.execPath = '/nonexistent'", /no trial ran.*ENOENT/],
])('where %s, it is plain net with one warning', async ([, change, why]) => {
  expect(await runOn(change)).toMatchObject({ seen: onTcp(CODE), warnings: [expect.stringMatching(why)] });
});

test.for([
  ['delete TLSWrap.prototype.setServername', /setters of TLS/],
  ["replace(JSStream.prototype, 'isStreamBase', () => undefined)", /isStreamBase/],
])('what only this process has changed is noticed too: %s', async ([change, why]) => {
  const outcome = await runOn(change, PROGRAM, { inChildren: false });
  expect(outcome).toMatchObject({ seen: onTcp(CODE), warnings: [expect.stringMatching(why)] });
});

test('as plain net, a client that may not use TCP sends nothing', async () => {
  const program = `const net = require('sdp-net');
    const server = net.createServer(async (peer) => {
      console.log(JSON.stringify([await failure, await peer.toArray()]));
      server.close();
    });
    let failure;
    server.listen(0, '127.0.0.1', () => {
      const socket = net.connect({ port: server.address().port, host: '127.0.0.1', sdp: { transports: ['shm'] } });
      failure = new Promise((resolve) => socket.end('secret').on('error', (e) => resolve([e.code, e.fallbackReason.code])));
    });`;
  expect((await runOn('delete process.binding', program)).seen).toEqual([['ENOTSUP', CODE], []]);
});
