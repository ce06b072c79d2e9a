// sdp-net against a second implementation, which behaves as the kernel drivers do.

import { expect, test } from '../support/guests/index.mjs';
import { buildPeer } from './support/peer.mjs';

const BYTES = 4 << 20;

async function product({ net, require, send }, role, host, port, bytes) {
  const { once } = require('node:events');
  const options = { allowHalfOpen: true, sdp: { transports: ['rdma'], directDial: true, rnrRetryCount: 0 } };
  let socket;
  if (role === 'server') {
    const server = net.createServer(options).listen(port, host, () => send('listening'));
    [socket] = await once(server, 'connection');
    server.close();
  } else {
    socket = net.connect({ host, port, ...options });
    await once(socket, 'connect');
  }
  const { transport } = socket;
  const pattern = Buffer.alloc(
    bytes,
    Uint8Array.from({ length: 251 }, (_, i) => i),
  );
  const chunks = [];
  socket.on('data', (chunk) => chunks.push(chunk)).end(pattern);
  await once(socket, 'close');
  return { transport, intact: Buffer.concat(chunks).equals(pattern) };
}

test.for([
  ['server', 'slow-start'],
  ['server', 'fixed'],
  ['client', 'slow-start'],
  ['client', 'fixed'],
])('as %s, streams both ways with a %s peer', async ([role, mode], { a, b, port, shared }) => {
  const command = (verb) => [buildPeer(shared), verb, a.address, port, mode, BYTES];
  const options = { args: [role, a.address, port, BYTES] };
  const server = role === 'server' ? a.node(product, options) : a.spawn(command('listen'));
  await server.next();
  const client = role === 'server' ? b.spawn(command('connect')) : b.node(product, options);
  const [ours, theirs] = role === 'server' ? [server, client] : [client, server];

  const [result, summary] = await Promise.all([ours.result(), theirs.next()]);
  expect(result).toEqual({ transport: 'rdma', intact: true });
  expect(summary).toMatchObject({ sent: BYTES, received: BYTES });
  // A fixed peer never asks for larger buffers; with a slow-start one, both directions grow.
  const resizes = mode === 'fixed' ? 0 : 1;
  expect(summary).toMatchObject({ sendResizes: resizes, recvResizes: resizes });
});
