// Whole programs: the preload, exit, and worker threads.
import { DIRECT, eventually, expect, KiB, RDMA, test } from './support/index.mjs';

function webServer({ require, send }, port) {
  const server = require('node:http').createServer((request, response) => {
    response.setHeader('seen', `${request.socket.transport} ${request.socket.remoteAddress}`);
    request.pipe(response);
  });
  new (require('ws').WebSocketServer)({ server }).on('connection', (ws) =>
    ws.on('message', (data) => ws.send(data)),
  );
  server.keepAliveTimeout = 0;
  server.listen(port, '0.0.0.0', () => send('listening'));
}

async function webClient({ require, receive }, host, port) {
  const { once } = require('node:events');
  const [http, WebSocket] = [require('node:http'), require('ws')];
  const body = require('node:crypto').randomBytes(200_000);
  await receive();
  const requests = [];
  for (let i = 0; i < 2; i++) {
    const request = http.request({ host, port, method: 'POST', timeout: 0 }).end(body);
    const [response] = await once(request, 'response');
    const { transport } = response.socket;
    const intact = Buffer.concat(await response.toArray()).equals(body);
    requests.push({ transport, intact, seen: response.headers.seen, reused: request.reusedSocket });
  }

  const ws = new WebSocket(`ws://${host}:${port}`);
  const [[{ socket }]] = await Promise.all([once(ws, 'upgrade'), once(ws, 'open')]);
  ws.send(body);
  const [echo] = await once(ws, 'message');
  ws.close(1000);
  const [code] = await once(ws, 'close');
  return { requests, webSocket: { transport: socket.transport, intact: echo.equals(body), code } };
}

test('HTTP and WebSocket cross the hosts under the preload', async ({ a, b, port }) => {
  const options = { nodeArgs: ['--require', 'sdp-net/register'], env: { SDP_FALLBACK_DELAY: '60000' } };
  const server = a.node(webServer, { ...options, args: [port] });
  const client = b.node(webClient, { ...options, args: [a.address, port] });
  client.send(await server.next());
  const request = { transport: 'rdma', intact: true, seen: `rdma ${b.address}` };
  expect(await client.result()).toEqual({
    requests: [false, true].map((reused) => ({ ...request, reused })),
    webSocket: { transport: 'rdma', intact: true, code: 1000 },
  });
});

/** Connects once for each port, and exits as soon as every write has been accepted. */
async function writeAndExit({ net, require, send }, host, ports, bytes, exitLinger) {
  net.configure({ transports: ['rdma'], directDial: true, exitLinger });
  const sockets = ports.map((port) => net.connect({ host, port }));
  await Promise.all(sockets.map((socket) => require('node:events').once(socket, 'connect')));
  await Promise.all(sockets.map((socket) => new Promise((done) => socket.write(Buffer.alloc(bytes), done))));
  send({ haveUnsent: sockets.map((socket) => socket.sdpInfo().unsentBytes > 0) });
  process.exit(0);
}

test('with directDial, an exiting process sends what it had accepted, for at most exitLinger', async ({
  b,
  A,
}) => {
  const options = { port: 0, sdp: { ...DIRECT, rcvbufScale: 1 }, behaviour: { paused: true } };
  const listeners = [await A.listen(options), await A.listen(options)];
  const ports = await Promise.all(listeners.map(async (listener) => (await listener.state()).port));
  const child = b.node(writeAndExit, { args: [A.address, ports, 500 * KiB, 4000] });
  const [reading, stalled] = await Promise.all(listeners.map((listener) => listener.accept()));
  expect(await child.next()).toEqual({ haveUnsent: [true, true] });
  await reading.call('resume');
  expect((await child.exit()).status).toBe(0);
  await eventually(reading.state).toMatchObject({ transport: 'rdma', received: 500 * KiB, events: ['end'] });
  await stalled.call('resume');
  expect(await stalled.closed()).toMatchObject({ error: { code: 'ECONNRESET' } });
});

test('a terminated worker frees its queue pairs and its locked memory', async ({ b, A, B, port }) => {
  const listener = await A.listen({ port, sdp: RDMA, behaviour: { echo: true } });
  await eventually(B.resources).toMatchObject({ pinnedKiB: 0, deviceMappings: 0 });
  const queuePairs = async () => (await b.run('rdma resource show qp')).split('type RC ').length - 1;
  await B.evaluate(
    async ({ require }, options) => {
      const { Worker } = require('node:worker_threads');
      const source = `
      const { parentPort, workerData } = require('node:worker_threads');
      const net = require(workerData.path);
      net.createServer(workerData.options).listen(0);
      const sockets = [1, 2, 3].map(() => net.connect(workerData.options).on('error', () => {}));
      Promise.all(sockets.map((socket) => new Promise((done) => socket.once('data', done).write('x'))))
        .then(() => parentPort.postMessage('ready'));`;
      globalThis.worker = new Worker(source, {
        eval: true,
        workerData: { path: require.resolve('sdp-net'), options },
      });
      await require('node:events').once(globalThis.worker, 'message');
    },
    { host: A.address, port, sdp: RDMA },
  );
  expect(await queuePairs()).toBe(3);

  await B.evaluate(() => globalThis.worker.terminate());
  await eventually(queuePairs).toBe(0);
  await eventually(B.resources).toMatchObject({ bufferBytes: 0, pinnedKiB: 0, deviceMappings: 0 });
  await eventually(listener.ends).toMatchObject(Array(3).fill({ events: ['end', 'close'] }));
});
