// The errors that Node's HTTP clients and servers report.
const { once } = require('node:events');
const http = require('node:http');
const http2 = require('node:http2');
const https = require('node:https');
const net = require('node:net');
const { PassThrough } = require('node:stream');
const { text } = require('node:stream/consumers');
const { ignore, trace, using } = require('./common.cjs');

const endings = {
  destroys: (socket) => socket.destroy(),
  ends: (socket) => socket.end(),
  resets: (socket) => socket.resetAndDestroy(),
};

for (const [scheme, module] of Object.entries({ http, https })) {
  for (const [how, end] of Object.entries(endings)) {
    if (scheme === 'https' && how === 'ends') continue;
    const run = (keys, handle, observe) => {
      const server = module.createServer(keys);
      server.on('connection', (raw) =>
        server.on('request', (_, response) => handle(response, () => end(raw))),
      );
      return using(server, (port) => observe(module.get({ ...keys, port, agent: false })));
    };

    exports[`${scheme}: the server ${how} before its response`] = (keys) =>
      run(keys, (_response, stop) => stop(), trace);

    exports[`${scheme}: the server ${how} within its response`] = (keys) => {
      let stopServer;
      const handle = (response, stop) => {
        stopServer = stop;
        response.write('part');
      };
      return run(keys, handle, async (request) => {
        const events = trace(request);
        const [response] = await once(request, 'response');
        return Promise.all([events, trace(response.once('data', stopServer), 'aborted', 'end')]);
      });
    };
  }

  exports[`${scheme}: a signal aborts a request`] = (keys) => {
    const server = module.createServer(keys);
    return using(server, async (port) => {
      const controller = new AbortController();
      const client = trace(module.get({ ...keys, port, signal: controller.signal }));
      const [request] = await once(server, 'request');
      controller.abort();
      return Promise.all([client, trace(request, 'aborted')]);
    });
  };

  exports[`${scheme}: an agent reuses its socket`] = (keys) =>
    using(
      module.createServer(keys, (_request, response) => response.end('x')),
      async (port) => {
        const seen = [];
        for (let i = 0; i < 3; i++) {
          const request = module.get({ ...keys, port });
          seen.push(await text((await once(request, 'response'))[0]), request.reusedSocket);
        }
        return seen;
      },
    );
}

exports['http: a malformed request'] = ({ host }) =>
  using(http.createServer(), (port) => text(net.connect(port, host).end('NONSENSE\r\n\r\n')));

exports['http: an upgrade keeps the bytes after the head'] = ({ host }) =>
  using(
    http.createServer().on('upgrade', (_request, socket, head) => {
      socket.write(head);
      socket.pipe(socket);
    }),
    async (port) => {
      const socket = net.connect(port, host);
      socket.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nearly');
      return [String(await once(socket, 'data')), await text(socket.end('late'))];
    },
  );

exports['h2c: the server resets'] = ({ host }) => {
  const server = http2.createServer();
  server.on('connection', (socket) => server.on('stream', () => socket.resetAndDestroy()));
  return using(server, (port) => {
    const session = http2.connect(`http://${host}:${port}`);
    return Promise.all([trace(session), trace(session.request())]);
  });
};

exports['h2c: a session destroyed just after it has written still sends its code'] = ({ host }) =>
  using(
    http2.createServer().on('stream', (stream) => {
      stream.session.on('error', ignore);
      stream.on('error', ignore).session.destroy(http2.constants.NGHTTP2_ENHANCE_YOUR_CALM);
    }),
    (port) => {
      const session = http2.connect(`http://${host}:${port}`);
      return Promise.all([trace(session, 'goaway'), trace(session.request())]);
    },
  );

exports['h2c: a stream is announced before a reset that came with it'] = ({ host }) => {
  const frame = (type, flags, stream, ...body) =>
    Buffer.of(0, 0, body.length, type, flags, 0, 0, 0, stream, ...body);
  const preface = [Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'), frame(4, 0, 0)];
  const get = frame(1, 4, 1, 0x82, 0x84, 0x86, 0x01, 1, 0x61);
  const cancel = frame(3, 0, 1, 0, 0, 0, 8);
  const server = http2.createServer();
  return using(server, (port) => {
    net
      .connect(port, host)
      .on('error', ignore)
      .resume()
      .end(Buffer.concat([...preface, get, cancel]));
    return new Promise((resolve) => server.on('stream', (stream) => resolve(stream.destroyed)));
  });
};

exports['http: a connection that is no socket is left as it is'] = ({ host }) => {
  const server = http.createServer((_request, response) => response.end());
  const stream = Object.assign(new PassThrough(), { server });
  server.emit('connection', stream);
  stream.destroy();
  return using(server, async (port) => {
    const [{ statusCode }] = await once(http.get({ host, port, agent: false }), 'response');
    return [stream instanceof PassThrough, statusCode];
  });
};

exports['h2c: a client that vanishes during a download causes no write error'] = ({ host }) => {
  const server = http2.createServer();
  return using(server, async (port) => {
    const socket = net.connect(port, host);
    const session = http2.connect('http://localhost', { createConnection: () => socket }).on('error', ignore);
    session
      .request()
      .on('error', ignore)
      .once('data', () => socket.destroy());
    const [stream] = await once(server, 'stream');
    stream.respondWithFile(process.execPath);
    return (await trace(stream)).filter((code) => code !== 'ECONNRESET');
  });
};

exports['h2: a session and its stream are closed together at the end of the response'] = (keys) =>
  using(
    http2.createSecureServer(keys, (_request, response) => response.end()),
    async (port) => {
      const session = http2.connect(`https://${keys.host}:${port}`, keys);
      await once(session, 'remoteSettings');
      const request = session.request().resume();
      request.on('end', () => {
        session.close();
        request.close();
      });
      return trace(session);
    },
  );

exports['h2c: the server speaks HTTP/1'] = ({ host }) =>
  using(
    net.createServer((socket) =>
      socket.on('error', ignore).resume().write('HTTP/1.1 400 Bad Request\r\n\r\n'),
    ),
    (port) => trace(http2.connect(`http://${host}:${port}`)),
  );

exports['fetch: an abort within the response'] = ({ host }) => {
  const server = http.createServer((_request, response) => response.write('part'));
  return using(server, async (port) => {
    const controller = new AbortController();
    const arrived = once(server, 'request');
    const response = await fetch(`http://${host}:${port}`, { signal: controller.signal });
    const gone = trace((await arrived)[1]);
    const body = response.text().catch((error) => error.name);
    controller.abort();
    return Promise.all([body, gone]).finally(() => server.closeAllConnections());
  });
};
