// node:net leaves these names free, so programs already use them for their own ends.
import { describe, expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { certificate, preloaded } from './support.mjs';

const { pem } = certificate();

function assignEach({ require }) {
  const net = require('node:net');
  const tls = require('node:tls');
  const seen = [];
  for (const [Base, names] of [
    [net.Socket, ['transport', 'fallbackReason', 'sdpInfo']],
    [tls.TLSSocket, ['transport']],
    [net.Server, ['transports']],
  ]) {
    for (const name of names) {
      const [object, untouched] = [new Base(), new Base()];
      const inherited = [];
      for (const key in object) inherited.push(key);
      const assigned = Reflect.set(object, name, 'mine');
      class Derived extends Base {}
      Derived.prototype[name] = 'shared';
      seen.push({
        isListed: inherited.includes(name),
        assigned,
        property: Object.getOwnPropertyDescriptor(object, name),
        spreads: untouched[name] === 'mine',
        derived: new Derived()[name],
      });
    }
  }
  return seen;
}

test('assigning to a member does what it does without the preload', async () => {
  const plain = await local.call(assignEach);
  expect(plain[0]).toMatchObject({ isListed: false, assigned: true, property: { value: 'mine' } });
  expect(await preloaded(assignEach).result()).toEqual(plain);
});

describe.for(['node:net', 'sdp-net'])('with %s', (name) => {
  test("sdp-net's own reports, and a TLS socket above, still tell the truth", async () => {
    async function label({ net: sdp, require }, name, pem) {
      const { once } = require('node:events');
      const tls = require('node:tls');
      const net = require(name);
      const secure = tls.createServer({ key: pem, cert: pem }, (socket) => socket.resume());
      const server = net.createServer((socket) => secure.emit('connection', socket));
      server.transports = ['websocket'];
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const socket = net.connect(server.address().port, '127.0.0.1');
      Object.assign(socket, { transport: 'lan', fallbackReason: 'none', sdpInfo: null });
      const above = tls.connect({ socket, ca: pem, servername: 'localhost' });
      await once(above, 'secureConnect');
      const seen = {
        own: [socket.transport, server.transports],
        above: [above.transport, above.fallbackReason, above.sdpInfo().transport],
        listed: sdp.connections().map(({ transport }) => transport),
      };
      above.end();
      server.close();
      return seen;
    }
    expect(await preloaded(label, { args: [name, pem] }).result()).toEqual({
      own: ['lan', ['websocket']],
      above: ['shm', null, 'shm'],
      listed: ['shm', 'shm'],
    });
  });
});
