import { once } from 'node:events';
import net from 'sdp-net';
import { expect, onTestFinished, test } from 'vitest';
import { copyOfPackage, local, owned, pair, project, serve } from '../support/index.mjs';

const thrown = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });

function configureForTest(options) {
  const before = net.configure();
  onTestFinished(() => void net.configure(before));
  return net.configure(options);
}

test.each([
  [{ maxCmRetrys: 1 }, 'ERR_INVALID_ARG_VALUE', "'maxCmRetrys'"],
  [{ maxCmRetries: 101 }, 'ERR_OUT_OF_RANGE', 'maxCmRetries must be an integer from 0 to 100. Received 101'],
  [{ cmResponseTimeout: -1 }, 'ERR_OUT_OF_RANGE', 'from 0 to 31'],
  [{ fallbackDelay: 1.5 }, 'ERR_OUT_OF_RANGE', 'fallbackDelay'],
  [{ recvWindow: Number.NaN }, 'ERR_OUT_OF_RANGE', 'recvWindow'],
  [{ recvWindow: '4096' }, 'ERR_INVALID_ARG_TYPE', 'recvWindow'],
  [{ transports: 'shm' }, 'ERR_INVALID_ARG_TYPE', 'shm, rdma, tcp'],
  [{ transports: [] }, 'ERR_OUT_OF_RANGE', 'one or more'],
  [{ transports: ['udp'] }, 'ERR_OUT_OF_RANGE', 'udp'],
  [{ allowUsers: ['no-such-user'] }, 'ERR_OUT_OF_RANGE', 'users of this host'],
  [null, 'ERR_INVALID_ARG_TYPE', 'an object'],
])('%o is refused wherever options go', (sdp, code, text) => {
  for (const attempt of [
    () => net.configure(sdp),
    () => net.createServer({ sdp }),
    () => net.connect({ port: 1, sdp }),
    () => new net.Socket({ sdp }),
    () => new net.Socket().connect({ port: 1, sdp }),
  ]) {
    expect(attempt).toThrow(thrown(code, text));
  }
});

test.each(['exitLinger', 'memoryLimit'])('%s cannot be set on one socket', (name) => {
  expect(() => net.connect({ port: 1, sdp: { [name]: 1 } })).toThrow(
    thrown('ERR_INVALID_ARG_VALUE', 'configure()'),
  );
});

test('a refused configure() changes nothing, and its result is a copy', () => {
  const before = net.configure();
  expect(() => net.configure({ maxCmRetries: 1, tos: 256 })).toThrow();
  net.configure().maxCmRetries = 2;
  expect(net.configure({ tos: undefined })).toEqual(before);
});

test('connect() wins over the constructor, and that over configure(), for later sockets only', async () => {
  const earlier = await pair();
  const { port } = await serve();
  configureForTest({ transports: ['shm'], cmResponseTimeout: 1, maxCmRetries: 1, cmAcceptTimeout: 25 });
  const socket = owned(new net.Socket({ sdp: { cmResponseTimeout: 22, maxCmRetries: 2 } }));
  await once(socket.connect({ host: '127.0.0.1', port, sdp: { maxCmRetries: 3 } }), 'connect');
  expect(socket.sdpInfo()).toMatchObject({ cmAcceptTimeout: 25, cmResponseTimeout: 22, maxCmRetries: 3 });
  expect(earlier.client.sdpInfo().maxCmRetries).toBe(15);
});

test("a server's options reach the sockets that it accepts", async () => {
  const { client, peer } = await pair({ server: { sdp: { maxCmRetries: 4 } } });
  expect([peer.sdpInfo().maxCmRetries, client.sdpInfo().maxCmRetries]).toEqual([4, 15]);
});

test('the environment gives options, and configure() wins over it', async () => {
  const env = {
    SDP_TRANSPORTS: ' TCP, shm\r',
    SDP_MAX_CM_RETRIES: '3',
    SDP_ALLOW_USERS: '1,2',
    SDP_MEMORY_LIMIT: '5000000',
    SDP_EXIT_LINGER: '',
    SDP_TOS: '8',
  };
  expect(await local.node(({ net }) => net.configure({ tos: 16 }), { env }).result()).toMatchObject({
    transports: ['shm', 'tcp'],
    maxCmRetries: 3,
    allowUsers: [1, 2],
    memoryLimit: 5_000_000,
    exitLinger: 1000,
    tos: 16,
  });
});

test('a bad variable stops the program at start, and is named', async () => {
  const child = local.node(({ net }) => net.isIP(''), { env: { SDP_FALLBACK_DELAY: '2s' } });
  const { status, stderr } = await child.exit();
  expect(status).toBe(1);
  expect(stderr).toMatch(/SDP_FALLBACK_DELAY must be an integer from 0 to \d+\. Received '2s'/);
});

test('without the addon, the defaults and the checks are the same', async () => {
  function inspectOptions({ require }, root) {
    const { configure, stats } = require(root);
    let refusal;
    try {
      configure({ tos: 256 });
    } catch (error) {
      refusal = error.message;
    }
    return { options: configure(), counters: stats(), refusal };
  }
  const run = (root) =>
    local.node(inspectOptions, { args: [root], env: { SDP_TRANSPORTS: 'TCP, shm' } }).result();
  const [own, plain] = await Promise.all([run(project), run(copyOfPackage({ addon: false }))]);
  expect(own).toMatchObject({
    options: { transports: ['shm', 'tcp'] },
    refusal: expect.stringContaining('0 to 255'),
  });
  // Only the addon fits memoryLimit to the process's container.
  expect(plain).toEqual({ ...own, options: { ...own.options, memoryLimit: 2 ** 30 } });
});

test("stats() counts the connections of all the process's threads", async () => {
  async function connectInWorker({ net, require }, root) {
    const { once } = require('node:events');
    const { Worker } = require('node:worker_threads');
    const server = require('node:net').createServer((socket) => socket.end());
    await once(server.listen(0, '127.0.0.1').unref(), 'listening');
    const source = `const { root, port } = require('node:worker_threads').workerData;
      require(root).connect({ host: '127.0.0.1', port, sdp: { transports: ['shm', 'tcp'] } }).resume();`;
    await once(new Worker(source, { eval: true, workerData: { root, port: server.address().port } }), 'exit');
    return net.stats();
  }
  expect(await local.node(connectInWorker, { args: [project] }).result()).toMatchObject({
    established: { rdma: 0, shm: 0, tcp: 1 },
    fallbacks: { SDP_NO_LISTENER: 1 },
  });
});
