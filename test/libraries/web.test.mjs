// Real packages, unchanged, with the server and the client each in a preloaded process.
import { expect, test } from 'vitest';
import { certificate, preloaded } from '../preload/support.mjs';

const { pem, env } = certificate();

/** Resolves to the client's result, after checking that neither end made or took a connection off SDP. */
async function talk(serve, call) {
  async function reporting(tools, source, ...args) {
    const result = await new Function(`return ${source}`)()(tools.require, ...args);
    tools.send(result);
    await tools.receive();
    tools.send(tools.net.stats().established);
  }
  const server = preloaded(reporting, { args: [String(serve), pem] });
  const client = preloaded(reporting, { args: [String(call), await server.next(), pem], env });
  const result = await client.next();
  for (const end of [server, client]) {
    end.send();
    const { shm, tcp } = await end.next();
    expect(shm).toBeGreaterThan(0);
    expect(tcp).toBe(0);
  }
  return result;
}

test('express answers fetch', async () => {
  async function serve(require) {
    const express = require('express');
    const app = express().use(express.json({ limit: '2mb' }));
    app.post('/:name', ({ params, body, ip }, response) =>
      response.json([params.name, body.text.length, ip]),
    );
    const server = app.listen(0, '127.0.0.1');
    await require('node:events').once(server, 'listening');
    return server.address().port;
  }
  function call(_require, port) {
    const body = JSON.stringify({ text: 'é'.repeat(400_000) });
    const options = { method: 'POST', body, headers: { 'content-type': 'application/json' } };
    const post = async (name) => (await fetch(`http://127.0.0.1:${port}/${name}`, options)).json();
    return Promise.all(['a', 'b', 'c'].map(post));
  }
  expect(await talk(serve, call)).toEqual(['a', 'b', 'c'].map((name) => [name, 400_000, '127.0.0.1']));
});

test('fastify answers undici, pipelined and over HTTP/2', async () => {
  async function serve(require, pem) {
    const origins = [];
    for (const options of [{}, { http2: true, https: { key: pem, cert: pem } }]) {
      const app = require('fastify')(options);
      app.get('/:n', async ({ params, raw }) => `${params.n} ${raw.httpVersion}`);
      origins.push(await app.listen({ host: '127.0.0.1', port: 0 }));
    }
    return origins;
  }
  function call(require, origins) {
    const { Pool } = require('undici');
    const ask = (pool) =>
      Array.from({ length: 100 }, async (_, n) => {
        const { body } = await pool.request({ method: 'GET', path: `/${n}`, blocking: false });
        return body.text();
      });
    const options = { connections: 3, pipelining: 10, allowH2: true };
    return Promise.all(origins.flatMap((origin) => ask(new Pool(origin, options))));
  }
  const replies = (version) => Array.from({ length: 100 }, (_, n) => `${n} ${version}`);
  expect(await talk(serve, call)).toEqual([...replies('1.1'), ...replies('2.0')]);
});

test('ws echoes, with and without TLS', async () => {
  async function serve(require, pem) {
    const urls = [];
    for (const [scheme, module] of Object.entries({ ws: 'node:http', wss: 'node:https' })) {
      const server = require(module).createServer({ key: pem, cert: pem }).listen(0, '127.0.0.1');
      new (require('ws').WebSocketServer)({ server }).on('connection', (socket) =>
        socket.on('message', (message) => socket.send(message)),
      );
      await require('node:events').once(server, 'listening');
      urls.push(`${scheme}://127.0.0.1:${server.address().port}`);
    }
    return urls;
  }
  function call(require, urls) {
    const { once } = require('node:events');
    const { pattern } = require('./test/support/data.cjs');
    async function converse(url) {
      const socket = new (require('ws').WebSocket)(url);
      await once(socket, 'open');
      const seen = [];
      for (const size of [0, 1, 70_000, 2_000_000]) {
        socket.send(pattern(size));
        seen.push((await once(socket, 'message'))[0].equals(pattern(size)));
      }
      socket.close(4000);
      return [...seen, (await once(socket, 'close'))[0]];
    }
    return Promise.all(urls.map(converse));
  }
  expect(await talk(serve, call)).toEqual(Array(2).fill([true, true, true, true, 4000]));
});

test('grpc-js calls, streams and cancels, with and without TLS', async () => {
  function serve(require, pem) {
    const { Server, ServerCredentials } = require('@grpc/grpc-js');
    const server = new Server();
    const same = (bytes) => bytes;
    server.register(
      '/test/Peer',
      (call, reply) => reply(null, Buffer.from(call.getPeer())),
      same,
      same,
      'unary',
    );
    server.register('/test/Echo', (call) => call.pipe(call), same, same, 'bidi');
    const keys = [{ private_key: Buffer.from(pem), cert_chain: Buffer.from(pem) }];
    const bind = require('node:util').promisify(server.bindAsync).bind(server, '127.0.0.1:0');
    return Promise.all(
      [ServerCredentials.createInsecure(), ServerCredentials.createSsl(null, keys)].map((c) => bind(c)),
    );
  }
  function call(require, ports, pem) {
    const { once } = require('node:events');
    const { Client, credentials } = require('@grpc/grpc-js');
    const { pattern, readPattern, writePattern } = require('./test/support/data.cjs');
    const same = (bytes) => bytes;
    async function converse(port, security) {
      const client = new Client(`127.0.0.1:${port}`, security, {
        'grpc.enable_http_proxy': 0,
        'grpc.ssl_target_name_override': 'localhost',
      });
      const cancelled = client.makeBidiStreamRequest('/test/Echo', same, same);
      cancelled.once('data', () => cancelled.cancel()).write(pattern(10));
      const [{ code }] = await once(cancelled, 'error');
      const echo = client.makeBidiStreamRequest('/test/Echo', same, same);
      const [length] = await Promise.all([readPattern(echo), writePattern(echo, 1e6).then(() => echo.end())]);
      const unary = require('node:util').promisify(client.makeUnaryRequest).bind(client);
      return [code, length, String(await unary('/test/Peer', same, same, pattern(1)))];
    }
    const securities = [credentials.createInsecure(), credentials.createSsl(Buffer.from(pem))];
    return Promise.all(ports.map((port, i) => converse(port, securities[i])));
  }
  const CANCELLED = 1;
  const expected = [CANCELLED, 1e6, expect.stringMatching(/^127\.0\.0\.1:\d+$/)];
  expect(await talk(serve, call)).toEqual([expected, expected]);
});
