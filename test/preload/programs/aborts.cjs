// Either end of an HTTP exchange is destroyed at each of its stages. Each case gives what the client saw, and ends
// only once the server has let go of the connection.
const { once } = require('node:events');
const http = require('node:http');
const http2 = require('node:http2');
const https = require('node:https');
const net = require('node:net');
const tls = require('node:tls');
const { ignore, trace, using } = require('./common.cjs');

// More than the buffers of TCP or SDP hold, so that a write is under way.
const flood = Buffer.alloc(4 << 20);

function openSocket(secure, options) {
  return secure ? tls.connect({ ...options, ALPNProtocols: options.protocols }) : net.connect(options);
}

const versions = {
  1: {
    server: (secure, keys) => (secure ? https : http).createServer(keys),
    open(secure, options) {
      const socket = openSocket(secure, options);
      const request = http.request({ method: 'POST', createConnection: () => socket });
      request.flushHeaders();
      const response = new Promise((resolve) => request.on('response', resolve));
      return { socket, request, response, owner: request };
    },
  },
  2: {
    server: (secure, keys) => (secure ? http2.createSecureServer(keys) : http2.createServer()),
    open(secure, options) {
      const socket = openSocket(secure, { ...options, protocols: ['h2'] });
      const owner = http2.connect('http://localhost', { createConnection: () => socket }).on('error', ignore);
      const request = owner.request({ ':method': 'POST' });
      const response = new Promise((resolve) => request.on('response', () => resolve(request)));
      return { socket, request, response, owner };
    },
  },
};

// Each calls `stop` from inside the event that marks the stage.
const stages = {
  'on connecting': ({ socket }, _server, stop) => socket.once('connect', stop),
  'on being accepted': (_client, server, stop) => server.once('connection', stop),
  'on the request': (_client, server, stop) => server.once('request', stop),
  'during the upload'({ request }, server, stop) {
    request.write(flood);
    server.once('request', (incoming) => incoming.once('data', stop));
  },
  'on the response'({ request }, server, stop) {
    server.once('request', (_incoming, outgoing) => outgoing.write('x'));
    request.once('response', stop);
  },
  'during the download'({ response }, server, stop) {
    server.once('request', (_incoming, outgoing) => outgoing.write(flood));
    response.then((body) => body.once('data', stop));
  },
  'after the exchange'({ request, response }, server, stop) {
    request.end();
    server.once('request', (_incoming, outgoing) => outgoing.end('x'));
    response.then((body) => body.once('end', stop));
  },
};

const victims = {
  client: ({ owner }) => owner.destroy(),
  "client's socket": ({ socket }) => socket.destroy(),
  "server's socket": async (_client, accepted) => (await accepted).destroy(),
};

function abort(version, secure, stage, victim, keys) {
  const server = version.server(secure, keys);
  const accepted = once(server, 'connection').then(([socket]) => socket);
  return using(server, async (port) => {
    const client = version.open(secure, { ...keys, port });
    let stopped = false;
    let responded = false;
    stage(client, server, () => {
      stopped = true;
      victim(client, accepted);
    });
    client.response.then((body) => {
      responded = true;
      body.on('error', ignore).resume();
    });
    await Promise.all([trace(client.socket), trace(client.request), accepted.then(trace)]);
    return { stopped, responded };
  });
}

for (const [protocol, version, secure] of [
  ['http', versions[1], false],
  ['https', versions[1], true],
  ['h2c', versions[2], false],
  ['h2', versions[2], true],
]) {
  for (const [when, stage] of Object.entries(stages)) {
    for (const [who, victim] of Object.entries(victims)) {
      exports[`${protocol}: the ${who} is destroyed ${when}`] = (keys) =>
        abort(version, secure, stage, victim, keys);
    }
  }
}

// These can hang on plain TCP too, up to Node 24. Once a write has failed, TLS finishes no other, and HTTP/2 reads
// nothing while it waits for one.
if (Number.parseInt(process.versions.node, 10) < 26) {
  delete exports["h2: the client's socket is destroyed during the upload"];
  delete exports["h2: the server's socket is destroyed during the download"];
}
