// A server and a client for each of Node's protocols, which know nothing of sdp-net. A client sends a body, and
// gets it back after a line that describes the server's socket.
const { once } = require('node:events');
const http = require('node:http');
const http2 = require('node:http2');
const https = require('node:https');
const net = require('node:net');
const { buffer } = require('node:stream/consumers');
const tls = require('node:tls');
const { pattern } = require('../../support/data.cjs');

const host = '127.0.0.1';
const body = pattern(700_000);

const describe = (socket) => ({
  transport: socket.transport,
  reason: socket.fallbackReason?.code,
  info: socket.sdpInfo?.()?.transport,
  remoteAddress: socket.remoteAddress,
});

function echo(input, output = input, socket = input.socket ?? input) {
  output.write(`${JSON.stringify(describe(socket))}\n`);
  input.pipe(output);
}

function parse(reply, client) {
  const end = reply.indexOf('\n');
  return { client, server: JSON.parse(reply.subarray(0, end)), intact: reply.subarray(end + 1).equals(body) };
}

async function exchange(stream, ready, socket = () => stream) {
  stream.end(body);
  const [response] = await once(stream, ready);
  const client = describe(socket());
  return parse(await buffer(response?.pipe ? response : stream), client);
}

function overHttp(module, port) {
  const request = module.request({ host, port, method: 'POST', agent: false });
  return exchange(request, 'response', () => request.socket);
}

function overHttp2(scheme, port) {
  const session = http2.connect(`${scheme}://${host}:${port}`);
  const request = session.request({ ':method': 'POST' });
  return exchange(request, 'response', () => session.socket).finally(() => session.close());
}

async function overFetch(scheme, port) {
  let client;
  const channel = require('node:diagnostics_channel').channel('undici:client:connected');
  const onConnected = ({ socket }) => {
    client = describe(socket);
  };
  channel.subscribe(onConnected);
  const response = await fetch(`${scheme}://${host}:${port}`, { method: 'POST', body });
  channel.unsubscribe(onConnected);
  return parse(await buffer(response.body), client);
}

const secureEcho = (keys) => tls.createServer({ ...keys, allowHalfOpen: true }, echo);

module.exports = {
  net: {
    server: () => net.createServer({ allowHalfOpen: true }, echo),
    client: (port) => exchange(net.connect(port, host), 'connect'),
  },
  tls: { server: secureEcho, client: (port) => exchange(tls.connect(port, host), 'secureConnect') },
  'tls over a connecting socket': {
    server: secureEcho,
    client: (port) => exchange(tls.connect({ host, socket: net.connect(port, host) }), 'secureConnect'),
  },
  STARTTLS: {
    server: (keys) =>
      net.createServer({ allowHalfOpen: true }, async (socket) => {
        await once(socket, 'data');
        socket.write('go ahead');
        const secured = new tls.TLSSocket(socket, { ...keys, isServer: true });
        secured.on('secure', () => echo(secured));
      }),
    async client(port) {
      const socket = net.connect(port, host);
      socket.write('STARTTLS');
      await once(socket, 'data');
      return exchange(tls.connect({ host, socket }), 'secureConnect');
    },
  },
  http: { server: () => http.createServer(echo), client: (port) => overHttp(http, port) },
  https: { server: (keys) => https.createServer(keys, echo), client: (port) => overHttp(https, port) },
  h2c: { server: () => http2.createServer(echo), client: (port) => overHttp2('http', port) },
  h2: { server: (keys) => http2.createSecureServer(keys, echo), client: (port) => overHttp2('https', port) },
  fetch: { server: () => http.createServer(echo), client: (port) => overFetch('http', port) },
  'fetch over https': {
    server: (keys) => https.createServer(keys, echo),
    client: (port) => overFetch('https', port),
  },
};
