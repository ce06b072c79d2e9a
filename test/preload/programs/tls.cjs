// What a program can set up on a TLS socket before it has connected.
const { AsyncLocalStorage } = require('node:async_hooks');
const { once } = require('node:events');
const net = require('node:net');
const { text } = require('node:stream/consumers');
const tls = require('node:tls');
const { ignore, trace, using } = require('./common.cjs');

const echoServer = (options) =>
  tls.createServer(options, (socket) => socket.on('error', ignore).pipe(socket));

const connectors = {
  'by itself': tls.connect,
  'over a connecting socket': (options) => tls.connect({ ...options, socket: net.connect(options) }),
};

const cases = {
  'early writes and end': (connect, keys) =>
    using(echoServer(keys), (port) => {
      const socket = connect({ ...keys, port });
      socket.write('one ');
      socket.end('two');
      const events = trace(socket, 'connect', 'ready', 'secureConnect', 'end');
      return Promise.all([events, text(socket), events.then(() => [socket.bytesRead, socket.bytesWritten])]);
    }),

  'empty writes, before and between others': (connect, keys) =>
    using(
      tls.createServer(keys, (socket) => {
        for (const piece of ['', 'one ', '']) socket.write(piece);
        socket.pipe(socket);
      }),
      async (port) => {
        const socket = connect({ ...keys, port });
        await new Promise((resolve) => socket.write('', resolve));
        return text(socket.end('two'));
      },
    ),

  'a renegotiation': (connect, keys) =>
    using(echoServer({ ...keys, maxVersion: 'TLSv1.2' }), async (port) => {
      const socket = connect({ ...keys, port });
      const echoed = text(socket);
      await once(socket, 'secureConnect');
      const error = await new Promise((resolve) => socket.renegotiate({}, resolve));
      socket.end('afterwards');
      return [error, await echoed];
    }),

  'servername and ALPN': (connect, keys) =>
    using(
      tls.createServer({ ...keys, ALPNProtocols: ['b'] }, (socket) => socket.end(socket.servername)),
      async (port) => {
        const socket = connect({ ...keys, port, servername: 'localhost', ALPNProtocols: ['a', 'b'] });
        return [await text(socket), socket.alpnProtocol, socket.authorized];
      },
    ),

  'resumption and key log': (connect, keys) =>
    using(echoServer(keys), async (port) => {
      const first = connect({ ...keys, port });
      const labels = [];
      first.on('keylog', (line) => labels.push(String(line).split(' ')[0]));
      const [session] = await once(first.resume(), 'session');
      const byOption = connect({ ...keys, port, session });
      const byMethod = connect({ ...keys, port });
      byMethod.setSession(session);
      await Promise.all([once(byOption, 'secureConnect'), once(byMethod, 'secureConnect')]);
      return [labels.sort(), [first, byOption, byMethod].map((s) => s.resume().end().isSessionReused())];
    }),

  'a client certificate and OCSP': (connect, keys) =>
    using(
      tls
        .createServer({ ...keys, requestCert: true }, (socket) => socket.end(String(socket.authorized)))
        .on('OCSPRequest', (_certificate, _issuer, reply) => reply(null, Buffer.from('good'))),
      (port) => {
        const socket = connect({ ...keys, port, requestOCSP: true });
        return Promise.all([once(socket, 'OCSPResponse').then(String), text(socket)]);
      },
    ),

  'a pre-shared key'(connect, { host }) {
    const psk = Buffer.alloc(16, 1);
    const ciphers = 'PSK+HIGH';
    return using(echoServer({ ciphers, pskCallback: () => psk }), (port) => {
      const pskCallback = () => ({ psk, identity: 'me' });
      return text(connect({ host, port, ciphers, pskCallback, checkServerIdentity: ignore }).end('secret'));
    });
  },

  'a fragment size': (connect, keys) =>
    using(
      tls.createServer(keys, (socket) => socket.once('data', (chunk) => socket.end(String(chunk.length)))),
      (port) => {
        const socket = connect({ ...keys, port });
        socket.setMaxSendFragment(512);
        socket.write(Buffer.alloc(2000));
        return text(socket);
      },
    ),

  'async context': (connect, keys) =>
    using(echoServer(keys), async (port) => {
      const storage = new AsyncLocalStorage();
      const socket = storage.run('mine', () => connect({ ...keys, port }).end('x'));
      const seen = [];
      for (const event of ['connect', 'secureConnect', 'data', 'end']) {
        socket.on(event, () => seen.push([event, storage.getStore()]));
      }
      await once(socket, 'close');
      return seen;
    }),

  'a timeout while the server says nothing': (connect, keys) =>
    using(
      net.createServer((socket) => socket.on('error', ignore).resume()),
      async (port) => {
        const socket = connect({ ...keys, port }).setTimeout(20_000);
        await once(socket, 'connect');
        socket.setTimeout(20, () => socket.destroy());
        return trace(socket, 'secureConnect', 'end');
      },
    ),

  'an untrusted certificate': (connect, keys) =>
    using(echoServer(keys), (port) => trace(connect({ host: keys.host, port }), 'connect', 'secureConnect')),

  'a server that does not speak TLS': (connect, keys) =>
    using(
      net.createServer((socket) => socket.once('data', () => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n'))),
      (port) => trace(connect({ ...keys, port }), 'connect', 'secureConnect'),
    ),

  'an end during the handshake': (connect, keys) =>
    using(
      net.createServer((socket) => socket.once('data', () => socket.end())),
      (port) => trace(connect({ ...keys, port }), 'connect', 'secureConnect'),
    ),

  'a reset during the handshake': (connect, keys) =>
    using(
      net.createServer((socket) => socket.once('data', () => socket.resetAndDestroy())),
      (port) => trace(connect({ ...keys, port }), 'connect', 'secureConnect'),
    ),

  'a server that closes without a word': (connect, keys) =>
    using(
      tls.createServer(keys, (socket) => socket.once('data', () => socket.destroy())),
      (port) => {
        const socket = connect({ ...keys, port });
        socket.resume().write('x');
        return trace(socket, 'end', 'finish');
      },
    ),

  'a reset after the handshake'(connect, keys) {
    const server = tls.createServer(keys).on('connection', (raw) => {
      server.once('secureConnection', (socket) => socket.once('data', () => raw.resetAndDestroy()));
    });
    return using(server, (port) => {
      const socket = connect({ ...keys, port });
      socket.resume().write('x');
      return trace(socket, 'secureConnect', 'end');
    });
  },
};

for (const [how, connect] of Object.entries(connectors)) {
  for (const [name, run] of Object.entries(cases)) exports[`${name}, ${how}`] = (keys) => run(connect, keys);
}

exports["a reset reaches a server's TLS socket"] = (keys) => {
  const server = tls.createServer(keys);
  return using(server, async (port) => {
    const raw = net.connect(port, keys.host);
    tls.connect({ ...keys, socket: raw }).once('data', () => raw.resetAndDestroy());
    const [socket] = await once(server, 'secureConnection');
    socket.resume().write('x');
    return trace(socket, 'end');
  });
};

exports.onread = (keys) =>
  using(echoServer(keys), async (port) => {
    const pieces = [];
    const callback = (size, buffer) => pieces.push(buffer.toString('latin1', 0, size));
    const socket = tls.connect({ ...keys, port, onread: { buffer: Buffer.alloc(4), callback } });
    await once(socket.end('0123456789'), 'close');
    return pieces;
  });

exports['a last address, after a dozen have refused'] = (keys) =>
  using(echoServer(keys), async (port) => {
    const addresses = Array.from({ length: 13 }, (_, i) => ({ address: `127.0.0.${13 - i}`, family: 4 }));
    const lookup = (_name, _options, reply) => setImmediate(reply, null, addresses);
    const options = { host: 'localhost', lookup, autoSelectFamilyAttemptTimeout: 20_000 };
    const socket = tls.connect({ ...keys, port, ...options });
    const warnings = [];
    process.on('warning', ({ name }) => warnings.push(name));
    await once(socket, 'secureConnect');
    return [[...warnings], socket.remoteAddress, await text(socket.end('x'))];
  });

exports['plain text written before TLS takes over a connecting socket'] = (keys) => {
  const inner = echoServer(keys);
  const outer = net.createServer((socket) =>
    socket.once('readable', () => socket.read(5).toString() === 'plain' && inner.emit('connection', socket)),
  );
  return using(outer, async (port) => {
    const socket = net.connect(port, keys.host);
    socket.write('plain');
    const secured = tls.connect({ ...keys, socket });
    await once(secured, 'secureConnect');
    return text(secured.end('secret'));
  });
};

exports['TLS inside TLS, both still connecting'] = (keys) => {
  const inner = echoServer(keys);
  return using(
    tls.createServer(keys, (socket) => inner.emit('connection', socket)),
    async (port) => {
      const socket = tls.connect({ ...keys, socket: tls.connect({ ...keys, port }) });
      await once(socket, 'secureConnect');
      return text(socket.end('deep'));
    },
  );
};
