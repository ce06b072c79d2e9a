import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import protocols from './programs/protocols.cjs';
import { certificate, preloaded } from './support.mjs';

const { pem, env } = certificate();
const names = Object.keys(protocols);

async function servers({ require, send, receive }, pem) {
  const ports = {};
  for (const [name, { server }] of Object.entries(require('./test/preload/programs/protocols.cjs'))) {
    const listening = server({ key: pem, cert: pem }).listen(0, '127.0.0.1');
    await require('node:events').once(listening, 'listening');
    ports[name] = listening.address().port;
  }
  send(ports);
  await receive();
  send(require('sdp-net').stats().established);
}

async function clients({ require }, ports) {
  const results = {};
  for (const [name, { client }] of Object.entries(require('./test/preload/programs/protocols.cjs'))) {
    results[name] = await client(ports[name]);
  }
  return { results, established: require('sdp-net').stats().established };
}

const stock = { remoteAddress: '127.0.0.1' };
const shm = { ...stock, transport: 'shm', info: 'shm' };
const tcp = (reason) => ({ ...stock, transport: 'tcp', reason });
const counted = ({ transport }) => ({
  rdma: 0,
  shm: 0,
  tcp: 0,
  ...(transport && { [transport]: names.length }),
});

test.for([
  ['runs on SDP when both ends are preloaded', shm, shm],
  ['falls back to a plain server', tcp('SDP_NO_LISTENER'), stock],
  ['serves a plain client', stock, tcp('SDP_CLIENT_USED_TCP')],
])('every protocol %s', async ([, client, server]) => {
  const start = (end) => (end === stock ? local.node.bind(local) : preloaded);
  const serving = start(server)(servers, { args: [pem] });
  const { results, established } = await start(client)(clients, {
    args: [await serving.next()],
    env,
  }).result();
  expect(results).toEqual(Object.fromEntries(names.map((name) => [name, { client, server, intact: true }])));
  expect(established).toEqual(counted(client));
  serving.send();
  expect(await serving.next()).toEqual(counted(server));
});
