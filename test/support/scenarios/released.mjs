// This build against the last release, as client and as server.
import { expect } from 'vitest';
import { project } from '../children/host.mjs';

/** Sends `bytes` of the pattern in each size of write, checks what comes, and tells its transport and length. */
async function trade({ require, send }, root, { host, port, sdp, plans }) {
  const { once } = require('node:events');
  const { readPattern, writePattern } = require('./test/support/data.cjs');
  // It would point the release at this build's addon.
  if (root !== process.cwd()) delete process.env.SDP_NET_PREBUILD;
  const net = require(root);
  // The release always dials directly.
  if (sdp.transports && root === process.cwd()) net.configure({ directDial: true });
  const options = { allowHalfOpen: true, sdp };
  const server = port ? undefined : net.createServer(options);
  if (server) {
    await once(server.listen(0, host), 'listening');
    send(server.address().port);
  }
  const accepted = server && require('node:events').on(server, 'connection');
  const seen = [];
  for (const [bytes, writeSize] of plans) {
    const socket = server ? (await accepted.next()).value[0] : net.connect({ host, port, ...options });
    const writing = writePattern(socket, bytes, writeSize).then(() => socket.end());
    const [length] = await Promise.all([readPattern(socket), writing, once(socket, 'close')]);
    seen.push([socket.transport, length]);
  }
  server?.close();
  const { resizesGranted, zeroCopyBytes, protocolErrors } = net.stats();
  return { seen, resized: resizesGranted > 0, usedZeroCopy: zeroCopyBytes > 0, protocolErrors };
}

/**
 * `role` is that of the release, which lies in `released`. Small writes come first, then ones that need each feature.
 * `transport` is 'rdma', which is then all that is allowed, or 'tcp', which the default options must arrive at.
 */
export async function tradeWithReleased(released, role, transport, serverHost, clientHost) {
  const plans = [
    [20_000, 100],
    [2_000_000, 65_536],
    [6_000_000, 3_000_000],
  ];
  const [serverRoot, clientRoot] = role === 'server' ? [released, project] : [project, released];
  const onRdma = transport === 'rdma';
  const where = { host: serverHost.address, sdp: onRdma ? { transports: ['rdma'] } : {}, plans };
  const server = serverHost.node(trade, { args: [serverRoot, where] });
  const client = clientHost.node(trade, { args: [clientRoot, { ...where, port: await server.next() }] });
  const expected = {
    seen: plans.map(([bytes]) => [transport, bytes]),
    resized: onRdma,
    usedZeroCopy: onRdma,
    protocolErrors: 0,
  };
  expect(await Promise.all([server.result(), client.result()])).toEqual([expected, expected]);
}
