// A future Node is played by this one, with another version number, and with something changed.
import { expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { directoryOf, ON_SHM, onTcp, PATIENT, printEcho, warningsIn } from './support.mjs';

const CODE = 'SDP_UNSUPPORTED_NODE';
const PROGRAM = printEcho("require('sdp-net')");

async function runOn(change, program = PROGRAM) {
  const directory = directoryOf({
    'change.cjs': `Object.defineProperty(process.versions, 'node', { value: '99.0.0' });
      const net = require('node:net');
      ${change}`,
  });
  const command = [process.execPath, '--require', `${directory}/change.cjs`, '-e', program];
  const child = local.spawn(command, { env: PATIENT });
  const seen = JSON.parse(await child.result());
  return { seen, warnings: warningsIn(child.stderr) };
}

test('where nothing has changed, shared memory works', async () => {
  expect(await runOn('')).toEqual({ seen: ON_SHM, warnings: [] });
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
      const startJoins = () => ({ cause: Cause.NotHooked, errno: -95, detail: 'no read' });
      const instance = { ...module.exports.instantiate(), startJoins };
      module.exports.instantiate = () => instance;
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
