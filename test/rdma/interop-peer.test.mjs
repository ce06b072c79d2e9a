// The second implementation against itself, so that a failure in interop.test.mjs points at the product.

import { expect, test } from '../support/guests/index.mjs';
import { buildPeer } from './support/peer.mjs';

const BYTES = 2 << 20;

test.for([
  ['slow-start', 'slow-start'],
  ['slow-start', 'fixed'],
  ['fixed', 'fixed'],
])(
  'a %s server and a %s client stream both ways',
  async ([serverMode, clientMode], { a, b, port, shared }) => {
    const peer = buildPeer(shared);
    const server = a.spawn([peer, 'listen', a.address, port, serverMode, BYTES]);
    await server.next();
    const client = b.spawn([peer, 'connect', a.address, port, clientMode, BYTES]);
    // Only a slow-start sender asks for larger buffers.
    const size = serverMode === 'slow-start' && clientMode === 'fixed' ? 2048 : 32768;
    expect(await client.next()).toMatchObject({ sent: BYTES, received: BYTES, sendSize: size });
    expect(await server.next()).toMatchObject({
      sent: BYTES,
      received: BYTES,
      sendSize: 32768,
      recvSize: size,
    });
  },
);
