// Services on well-known libraries, which know nothing of SDP. `serve` resolves to a port. `connect` resolves to a
// client, whose `request` fetches and checks one answer of about `size` bytes.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { promisify } from 'node:util';

export const HOST = '127.0.0.1';
/** Requests in flight: each has a connection, except on gRPC, which shares one. */
export const CONCURRENCY = 16;

function check(isRight) {
  if (!isRight) throw new Error('Wrong answer');
}

function selfSigned() {
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout -';
  const pem = execFileSync('openssl', request.split(' '), { stdio: ['ignore', 'pipe', 'ignore'] });
  return { key: pem, cert: pem };
}

const RECORD_BYTES = 100;
const JSON_BODY = {
  make: (size) =>
    Array.from({ length: Math.ceil(size / RECORD_BYTES) }, (_, id) => ({
      id,
      title: 'A line of a catalogue, much like its neighbours'.padEnd(62, '.'),
      price: 9.75,
    })),
  read: 'json',
  matches: (got, sent) => got.length === sent.length && got.at(-1).id === sent.at(-1).id,
};
const TEXT_BODY = {
  make: (size) => Buffer.alloc(size, 'A page from a cache. ').toString(),
  read: 'text',
  matches: (got, sent) => got === sent,
};

const web = (scheme, { make, read, matches }) => ({
  async serve() {
    const { fastify } = await import('fastify');
    const bodies = {};
    const app = fastify({ https: scheme === 'https' ? selfSigned() : undefined });
    app.get('/:size', ({ params: { size } }) => (bodies[size] ??= make(Number(size))));
    await app.listen({ host: HOST, port: 0 });
    return app.server.address().port;
  },
  async connect(port, size) {
    const { Pool } = await import('undici');
    const options = { connections: CONCURRENCY, connect: { rejectUnauthorized: false } };
    const pool = new Pool(`${scheme}://${HOST}:${port}`, options);
    const sent = make(size);
    const path = `/${size}`;
    return {
      async request() {
        const { body } = await pool.request({ method: 'GET', path });
        check(matches(await body[read](), sent));
      },
      close: () => pool.close(),
    };
  },
});

const ECHO = '/bench.Bench/Echo';
const asIs = (bytes) => bytes;

const grpc = {
  async serve() {
    const { Server, ServerCredentials } = await import('@grpc/grpc-js');
    const server = new Server();
    server.register(ECHO, ({ request }, answer) => answer(null, request), asIs, asIs, 'unary');
    return promisify(server.bindAsync).call(server, `${HOST}:0`, ServerCredentials.createInsecure());
  },
  async connect(port, size) {
    const { Client, credentials } = await import('@grpc/grpc-js');
    const client = new Client(`${HOST}:${port}`, credentials.createInsecure(), {
      'grpc.enable_http_proxy': 0,
    });
    const echo = promisify(client.makeUnaryRequest).bind(client, ECHO, asIs, asIs);
    const message = Buffer.alloc(size, 'message');
    return { request: async () => check(message.equals(await echo(message))), close: () => client.close() };
  },
};

const socketIo = {
  async serve() {
    const { Server } = await import('socket.io');
    const server = http.createServer();
    new Server(server).on('connection', (socket) => socket.on('echo', (text, answer) => answer(text)));
    await once(server.listen(0, HOST), 'listening');
    return server.address().port;
  },
  async connect(port, size) {
    const { io } = await import('socket.io-client');
    const options = { transports: ['websocket'], forceNew: true };
    const sockets = Array.from({ length: CONCURRENCY }, () => io(`ws://${HOST}:${port}`, options));
    const text = TEXT_BODY.make(size);
    return {
      request: async (lane) => check((await sockets[lane].emitWithAck('echo', text)) === text),
      close() {
        for (const socket of sockets) socket.close();
      },
    };
  },
};

export const SERVICES = {
  json: web('http', JSON_BODY),
  text: web('http', TEXT_BODY),
  https: web('https', JSON_BODY),
  grpc,
  socketIo,
};
