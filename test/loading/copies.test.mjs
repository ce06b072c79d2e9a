// Two installations in one process: each is preloaded or imported, in either order.
import { beforeAll, expect, test } from 'vitest';
import { certificate } from '../preload/support.mjs';
import { copyOfPackage, local, project, released } from '../support/index.mjs';
import { PATIENT } from './support.mjs';

const { pem } = certificate();
let old;
beforeAll(async () => {
  old = await released();
}, 600_000);

/** For each module that should now use SDP: what its plain and TLS connections report, and how a reset arrives. */
async function useEach({ require }, steps, pem) {
  const { once } = require('node:events');
  const tls = require('node:tls');
  const loaded = steps.map(([root, how]) => [how, require(`${root}/dist/${how}.js`)]);
  const modules = loaded.map(([how, exports]) => (how === 'index' ? exports : require('node:net')));
  const seen = [];
  for (const net of modules) {
    const server = net.createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const target = { port: server.address().port, host: '127.0.0.1' };
    const report = (socket) =>
      `${socket.transport} ${socket.sdpInfo()?.transport} ${socket.fallbackReason?.code}`;

    const client = net.connect(target);
    const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
    seen.push(report(client), report(peer), server.transports[0]);
    peer.resetAndDestroy();
    seen.push((await once(client.resume(), 'error'))[0].code);

    const secure = tls.createServer({ key: pem, cert: pem }, (socket) => socket.end(socket.servername));
    server.on('connection', (socket) => secure.emit('connection', socket));
    const raw = net.connect(target);
    const socket = tls.connect({ socket: raw, ca: pem, servername: 'localhost' });
    seen.push(String(await once(socket, 'data')), report(raw));
    await once(socket.end(), 'close');
    await once(server.close(), 'close');
  }
  const apis = modules.filter((net) => net.stats);
  return {
    seen,
    onTcp: apis.map((net) => net.stats().established.tcp),
    left: apis.flatMap((net) => net.connections()),
  };
}

const PAIRS = [
  ['this', 'another'],
  ['this', 'released'],
  ['released', 'this'],
];
const WAYS = [
  ['index', 'index'],
  ['register', 'index'],
  ['index', 'register'],
  ['register', 'register'],
];
const SHM = 'shm shm undefined';

test.for(PAIRS.flatMap((copies) => WAYS.map((ways) => [copies[0], ways[0], copies[1], ways[1]])))(
  'the truth is told after loading %s %s.js, and then %s %s.js',
  async ([first, firstWay, second, secondWay]) => {
    const root = (name) => ({ this: project, released: old })[name] ?? copyOfPackage();
    const steps = [
      [root(first), firstWay],
      [root(second), secondWay],
    ];
    const child = local.node(useEach, { args: [steps, pem], env: PATIENT });
    const { seen, onTcp, left } = await child.result();
    expect(seen).toEqual(steps.flatMap(() => [SHM, SHM, 'shm', 'ECONNRESET', 'localhost', SHM]));
    expect({ onTcp: onTcp.filter(Boolean), left, stderr: child.stderr }).toEqual({
      onTcp: [],
      left: [],
      stderr: '',
    });
  },
);

test("a copy imported under another's preload has its counters and options", async () => {
  async function main({ require }, copy) {
    const { once } = require('node:events');
    const net = require('node:net');
    require(copy).configure({ transports: ['tcp'] });
    const server = net.createServer((socket) => socket.end());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    await once(net.connect(server.address().port, '127.0.0.1').resume(), 'close');
    server.close();
    return require(copy).stats().established;
  }
  const options = { args: [copyOfPackage()], nodeArgs: ['--import', 'sdp-net/register'] };
  expect(await local.node(main, options).result()).toEqual({ rdma: 0, shm: 0, tcp: 2 });
});
