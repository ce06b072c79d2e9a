// Node's protocols over sockets of the plain import, with no preload.
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import tls from 'node:tls';
import net from 'sdp-net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { closed, owned, pair, pattern, serve } from '../support/index.mjs';
import { certificate } from './support.mjs';

const { pem } = certificate();
const keys = { key: pem, cert: pem, ca: pem, host: '127.0.0.1' };
const body = pattern(500_000);
const localAddress = '127.0.0.9';

function reply(request, response = request) {
  const { remoteAddress, remotePort } = request.socket ?? request;
  response.write(`${remoteAddress}:${remotePort}`);
  response.end(body);
}

async function get(socket) {
  return buffer((await once(http.get({ createConnection: () => socket }), 'response'))[0]);
}

function get2(socket) {
  const session = http2.connect('http://localhost', { createConnection: () => socket });
  onTestFinished(() => session.destroy());
  return buffer(session.request());
}

const secure = (socket, ALPNProtocols) => owned(tls.connect({ ...keys, socket, ALPNProtocols }));

const protocols = [
  ['http', () => http.createServer(reply), get],
  ['tls', () => tls.createServer(keys, reply), (socket) => buffer(secure(socket))],
  ['https', () => https.createServer(keys, reply), (socket) => get(secure(socket))],
  ['h2c', () => http2.createServer(reply), get2],
  ['h2', () => http2.createSecureServer(keys, reply), (socket) => get2(secure(socket, ['h2']))],
];

describe.for([
  ['connected', 'shm'],
  ['still connecting', 'shm'],
  ['still connecting', 'tcp'],
])('over a socket that is %s, on %s', ([state, transport]) => {
  test.for(protocols)('%s sees the right address', async ([, createServer, request]) => {
    const server = createServer();
    const sdp = { transports: [transport] };
    const { port } = await serve((socket) => server.emit('connection', socket), { sdp });
    const socket = owned(
      net.connect({ host: keys.host, port, localAddress, sdp: { fallbackDelay: 20_000 } }),
    );
    const address = once(socket, 'connect').then(() => `${localAddress}:${socket.localPort}`);
    if (state === 'connected') await address;
    const received = await request(socket);
    expect(String(received.subarray(0, -body.length))).toBe(await address);
    expect(received.subarray(-body.length).equals(body)).toBe(true);
    expect(socket.transport).toBe(transport);
  });
});

test('a reset is an error of the TLS socket', async () => {
  const { client, peer } = await pair();
  const socket = secure(client);
  await once(peer, 'data');
  peer.resetAndDestroy();
  expect(await closed(socket)).toMatchObject({ code: 'ECONNRESET', syscall: 'read' });
});
