// A write, and destroy() straight after it. Each case gives what the other end got.
const { once } = require('node:events');
const { stat } = require('node:fs');
const http2 = require('node:http2');
const net = require('node:net');
const { Duplex } = require('node:stream');
const tls = require('node:tls');
const { until } = require('../../support/wait.cjs');
const { ignore, trace, using } = require('./common.cjs');

// Node finishes a write at a different point after each of these.
const moments = {
  "a 'data' listener": (_socket, act) => act(),
  'a write callback': (socket, act) => socket.write('first', act),
  'a timer': (_socket, act) => setTimeout(act, 1),
  'an immediate': (_socket, act) => setImmediate(act),
  'an fs callback': (_socket, act) => stat(__filename, act),
};

const endings = {
  'at once': (socket, bytes) => {
    socket.write(bytes);
    socket.destroy();
  },
  'in its callback, with another write queued': (socket, bytes) => {
    socket.write(bytes, () => socket.destroy());
    socket.write('more');
  },
  'in its callback': (socket, bytes) => socket.write(bytes, () => socket.destroy()),
};

async function securePair(keys, layers, use) {
  const server = net.createServer();
  return using(server, async (port) => {
    let client = net.connect(port, keys.host);
    let [peer] = await once(server, 'connection');
    for (let layer = 0; layer < layers; layer++) {
      peer = new tls.TLSSocket(peer.on('error', ignore), { ...keys, isServer: true });
      client = tls.connect({ ...keys, socket: client.on('error', ignore) });
      await Promise.all([once(peer, 'secure'), once(client, 'secureConnect')]);
    }
    return use({ client, server: peer });
  });
}

async function lastWrite(writer, reader, moment, ending) {
  let received = 0;
  reader.on('data', (chunk) => (received += chunk.length));
  // By the time that this comes, the writer has read the session tickets, so its close is no reset.
  writer.once('data', () => moment(writer, () => ending(writer, Buffer.alloc(30_000))));
  reader.write('go');
  const [events] = await Promise.all([trace(reader, 'end'), trace(writer)]);
  return { received, events };
}

for (const [protocol, layers] of Object.entries({ TLS: 1, 'TLS in TLS': 2 })) {
  for (const [writer, reader] of [
    ['client', 'server'],
    ['server', 'client'],
  ]) {
    for (const [when, moment] of Object.entries(moments)) {
      for (const [how, ending] of Object.entries(endings)) {
        exports[`${protocol}: the ${writer} writes in ${when}, and is destroyed ${how}`] = (keys) =>
          securePair(keys, layers, (ends) => lastWrite(ends[writer], ends[reader], moment, ending));
      }
    }
  }
}

exports["immediates run between the last bytes and the end, after a slow 'data' listener"] = (keys) =>
  securePair(keys, 0, ({ client, server }) => {
    client.once('data', () => {
      server.end('last');
      client.once('data', () => setImmediate(() => client.emit('immediate')));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    });
    server.resume().write('first');
    return trace(client, 'data', 'immediate', 'end');
  });

exports["immediates run before the bytes that came during a 'data' listener"] = (keys) =>
  securePair(keys, 0, ({ client, server }) => {
    client.once('data', () => {
      setImmediate(() => client.emit('immediate'));
      server.write('last');
      server.destroy();
    });
    server.write('first');
    return trace(client, 'data', 'immediate', 'end');
  });

const carriers = {
  'a socket': (port, keys) => net.connect(port, keys.host),
  TLS: (port, keys) => tls.connect({ ...keys, port, ALPNProtocols: ['h2'] }),
  'a stream of JavaScript'(port, keys) {
    const socket = net.connect(port, keys.host).on('error', ignore);
    return Duplex.from({ readable: socket, writable: socket }).on('close', () => socket.destroy());
  },
};

/** Gives how many of the writes were called back, and how the other end's stream closed. */
function abandonSession(keys, carrier, who) {
  const server = carrier === 'TLS' ? http2.createSecureServer(keys) : http2.createServer();
  return using(server, async (port) => {
    const createConnection = () => carriers[carrier](port, keys);
    const session = http2.connect('http://localhost', { createConnection }).on('error', ignore);
    const request = session.request({ ':method': 'POST' });
    const [stream] = await once(server, 'stream');
    stream.respond();
    await once(request, 'response');
    // Each end reads the other's acknowledgement of its settings first, since a close with bytes unread is a reset.
    await until(() => !session.pendingSettingsAck && !stream.session.pendingSettingsAck);
    const [writer, reader] = who === 'client' ? [request, stream] : [stream, request];
    const closing = [writer, reader.resume(), session, stream.session].map((emitter) => trace(emitter));
    const callbacks = Array.from(
      { length: 50 },
      () => new Promise((done) => writer.write(Buffer.alloc(500), done)),
    );
    writer.session.destroy();
    const [written, read] = await Promise.all(closing);
    return { calledBack: (await Promise.all(callbacks)).length, written, read, rstCode: reader.rstCode };
  });
}

for (const carrier of Object.keys(carriers)) {
  for (const who of ['client', 'server']) {
    exports[`HTTP/2 over ${carrier}: the ${who}'s session is destroyed with writes pending`] = (keys) =>
      abandonSession(keys, carrier, who);
  }
}
