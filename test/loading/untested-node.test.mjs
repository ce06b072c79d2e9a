// A future Node is played by a script that runs this one with another version number, and with something changed.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { directoryOf, ON_SHM, onTcp, PATIENT, printEcho, warningsIn } from './support.mjs';

const CODE = 'SDP_UNSUPPORTED_NODE';
const PROGRAM = printEcho("require('sdp-net')");

/** `restarts` counts the times that the program's executable was started again. */
async function runOn(change, program = PROGRAM, version = '99.0.0') {
  const directory = directoryOf({
    node: `#!/bin/sh\nexec '${process.execPath}' --require "$(dirname "$0")/change.cjs" "$@"`,
    'change.cjs': `Object.defineProperty(process.versions, 'node', { value: '${version}' });
      process.execPath = __dirname + '/node';
      require('node:fs').appendFileSync(__dirname + '/starts', 'x');
      const net = require('node:net');
      ${change}`,
  });
  const child = local.spawn([`${directory}/node`, '-e', program], { env: PATIENT });
  const seen = JSON.parse(await child.result());
  const restarts = readFileSync(`${directory}/starts`).length - 1;
  return { seen, warnings: warningsIn(child.stderr), restarts };
}

test.for([
  ['nothing has changed', ''],
  ['process.binding is gone', 'delete process.binding'],
  ['it is a single executable', "require('node:sea').isSea = () => true"],
])('where %s, shared memory works, and no process is started', async ([, change]) => {
  expect(await runOn(change)).toEqual({ seen: ON_SHM, warnings: [], restarts: 0 });
});

const REFUSES_HANDLES = `net.Socket = new Proxy(net.Socket, {
  construct(Socket, [options], Class) {
    if (options?.handle) throw new Error('no');
    return Reflect.construct(Socket, [options], Class);
  },
})`;

test.for([
  ['a Socket refuses a handle', REFUSES_HANDLES, /owner_symbol/],
  ['a helper is gone', 'delete net._createServerHandle', /_createServerHandle/],
])('where %s, it is plain net with one warning', async ([, change, why]) => {
  expect(await runOn(change)).toMatchObject({ seen: onTcp(CODE), warnings: [expect.stringMatching(why)] });
});

test("where Node's imports cannot be hooked, it is plain net with that reason", async () => {
  const change = `const { dlopen } = process;
    process.dlopen = (module, file) => {
      dlopen(module, file);
      const { Cause } = require('${project}/dist/platform/enums.js');
      module.exports.startJoins = () => ({ cause: Cause.NotHooked, errno: -95, detail: 'no read' });
    };`;
  expect(await runOn(change)).toMatchObject({
    seen: onTcp('SDP_NOT_HOOKED'),
    warnings: [expect.stringMatching(/SDP_NOT_HOOKED.*no read/)],
  });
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
  expect((await runOn('delete net._createServerHandle', program)).seen).toEqual([['ENOTSUP', CODE], []]);
});

describe('before RDMA is used', () => {
  // No device has this address, so a trial that starts fails.
  const ASK = `const devices = [{ ports: [{ addresses: ['127.0.0.1'] }] }];
    const why = require('./dist/rdma/node-support.js').whyUnsupported(devices);
    console.log(JSON.stringify(why?.message ?? null));`;

  test('the newest Node that CI tests needs no trial, and the next does', async () => {
    const newest = Number(/other_nodes=\(.* (\d+)\)/.exec(readFileSync(`${project}/.ci/run`, 'utf8'))[1]);
    expect(await runOn('', ASK, `${newest}.0.0`)).toEqual({ seen: null, warnings: [], restarts: 0 });
    const next = await runOn('', ASK, `${newest + 1}.0.0`);
    expect(next).toEqual({ seen: expect.stringMatching(/a trial failed/), warnings: [], restarts: 1 });
  });

  test.for([
    ['process.binding is gone', 'delete process.binding', /JSStream/],
    ['it is a single executable', "require('node:sea').isSea = () => true", /single executable/],
  ])('where %s, it is turned down with no trial', async ([, change, why]) => {
    expect(await runOn(change, ASK)).toEqual({ seen: expect.stringMatching(why), warnings: [], restarts: 0 });
  });
});
