// Another native addon that is given a socket's descriptor finds the whole stream there.
import { beforeAll, expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { PATIENT_OPTIONS } from './transports.mjs';

const BINDINGS = { lazy: '-Wl,-z,lazy', now: '-Wl,-z,now,-z,relro' };
const addonOf = (binding) => `${project}/.cache/raw-addon-${binding}-${process.versions.node}.node`;

beforeAll(async () => {
  await local.run(['mkdir', '-p', `${project}/.cache`]);
  for (const [binding, flag] of Object.entries(BINDINGS))
    await local.run([
      'cc',
      '-shared',
      '-fPIC',
      flag,
      'test/net/programs/raw-addon.c',
      '-o',
      addonOf(binding),
    ]);
});

async function echoThroughAddon({ net, require }, addon, way, options) {
  const { once } = require('node:events');
  const server = net.createServer({ pauseOnConnect: true, ...options }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = net.connect({ host: '127.0.0.1', port: server.address().port, ...options });
  const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
  const before = peer.transport;
  client.write('by the addon');
  peer.write('by Node, ');
  Object.assign(process.env, { WAY: way, FD: peer._handle.fd });
  process.dlopen({ exports: {} }, addon);
  peer.resume().end(', by Node');
  server.close();
  return [before, (await client.toArray()).join(''), peer.transport];
}

test.for([
  ['recv', 'lazy'],
  ['poll', 'now'],
  ['select', 'lazy'],
  ['dup', 'now'],
])('an addon that begins with %s, bound %s, loses and reorders nothing', async ([way, binding]) => {
  const outcome = await local.call(echoThroughAddon, addonOf(binding), way, PATIENT_OPTIONS);
  expect(outcome).toEqual(['shm', 'by Node, by the addon, by Node', 'tcp']);
});
