// A package that can't use RDMA says why. These need no device, so they run on this machine itself.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from '../support/guests/index.mjs';
import { local, project } from '../support/index.mjs';

async function tryRdma(net) {
  const { once } = require('node:events');
  const server = require('node:net').createServer((socket) => socket.end());
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const connect = (...transports) =>
    net.connect({ host: '127.0.0.1', port: server.address().port, sdp: { transports } });
  const socket = connect('rdma', 'tcp').resume();
  await once(socket, 'connect');
  const [connectError] = await once(connect('rdma'), 'error');
  const [listenError] = await once(net.createServer({ sdp: { transports: ['rdma'] } }).listen(0), 'error');
  const reasons = [socket, connectError, listenError].map(({ fallbackReason }) => fallbackReason);
  console.log(JSON.stringify({ transport: socket.transport, reasons, devices: net.devices() }));
}

async function expectReason(root, env, code, message) {
  const script = `(${tryRdma})(require(${JSON.stringify(root)}))`;
  expect(JSON.parse(await local.run([process.execPath, '-e', script], { env }))).toEqual({
    transport: 'tcp',
    reasons: Array(3).fill({ code, message: expect.stringMatching(message) }),
    devices: [],
  });
}

const filesBelow = (directory, suffix) =>
  fs
    .readdirSync(directory, { recursive: true })
    .filter((file) => file.endsWith(suffix))
    .map((file) => path.join(directory, file));

test('built without RDMA', async ({ shared }) => {
  const root = fs.mkdtempSync(`${shared}/package-`);
  for (const name of ['dist', 'package.json'])
    fs.cpSync(`${project}/${name}`, `${root}/${name}`, { recursive: true });
  fs.symlinkSync(`${project}/node_modules`, `${root}/node_modules`);
  fs.mkdirSync(`${root}/build/Release`, { recursive: true });
  // Only the verbs fabric depends on the headers, so the other objects are those of the real build.
  const objects = filesBelow(`${project}/build`, '.o').filter((file) =>
    /\/units\/(?!fabric-verbs|library)/.test(file),
  );
  const sources = filesBelow(`${project}/native/fabric/verbs`, '.cc');
  const flags = ['-std=c++20', '-shared', '-fPIC', '-DSDP_NO_RDMA', `-I${project}/native`, '-Wl,-z,nodelete'];
  await local.run(['c++', ...flags, ...sources, ...objects, '-o', `${root}/build/Release/sdp_net.node`]);
  await expectReason(root, {}, 'SDP_NOT_BUILT', /rebuild/);
});

test('no library', async ({ shared }) => {
  const directory = fs.mkdtempSync(`${shared}/libraries-`);
  fs.writeFileSync(`${directory}/libibverbs.so.1`, '');
  await expectReason(
    project,
    { LD_LIBRARY_PATH: directory },
    'SDP_NO_LIBRARY',
    /libibverbs\.so\.1.*Install rdma-core/,
  );
});
