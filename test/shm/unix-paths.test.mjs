import { once } from 'node:events';
import { chmodSync, chownSync, existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import plain from 'node:net';
import net from 'sdp-net';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../cli/cli.mjs';
import { local, needs, owned, readAll, readPattern, writePattern } from '../support/index.mjs';
import { startClient, startCluster } from '../support/scenarios/cluster.mjs';

const sdp = { unixPaths: true, fallbackDelay: 20_000 };
const report = (socket) => socket.on('error', () => {}).end(socket.transport ?? 'plain');

async function serve(server = net.createServer({ sdp }, report), path = `${scratch()}/app.sock`) {
  onTestFinished(() => void server.close());
  await once(server.listen(path), 'listening');
  return { server, path };
}

async function ask(path, options = sdp) {
  const socket = owned(net.connect({ path, sdp: options }));
  return [String(await readAll(socket)), socket.transport, socket.fallbackReason?.code];
}

test('both ends must ask for shm, and any other client still connects', async () => {
  const { server, path } = await serve();
  expect(server.transports).toEqual(['shm', 'ipc']);
  symlinkSync(path, `${path}.link`);
  for (const name of [path, `${path}.link`]) expect(await ask(name)).toEqual(['shm', 'shm', undefined]);
  expect(await ask(path, {})).toEqual(['ipc', 'ipc', undefined]);
  expect(String(await readAll(plain.connect(path)))).toBe('ipc');
  const unasked = await serve(net.createServer(report));
  expect(await ask(unasked.path)).toEqual(['ipc', 'ipc', 'SDP_NO_LISTENER']);
});

test('its sockets look like those of a pipe', async () => {
  const look = async (options) => {
    const { server, path } = await serve(net.createServer({ sdp: options }));
    const client = owned(net.connect({ path, sdp: options }));
    const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
    expect(() => client.resetAndDestroy()).toThrow(
      expect.objectContaining({ code: 'ERR_INVALID_HANDLE_TYPE' }),
    );
    owned(peer);
    const seen = [client, peer].map((each) => [
      each.address(),
      each.remoteAddress,
      each.localPort,
      each.remoteFamily,
    ]);
    return [client.transport, seen];
  };
  expect(await look(sdp)).toEqual(['shm', (await look({}))[1]]);
});

test('a long stream crosses it both ways, through shared memory', async () => {
  const { path } = await serve(net.createServer({ sdp }, (socket) => socket.pipe(socket)));
  const before = net.stats().bytesSent;
  const socket = owned(net.connect({ path, sdp }));
  const [length] = await Promise.all([
    readPattern(socket),
    writePattern(socket, 16 << 20).then(() => socket.end()),
  ]);
  expect([length, socket.transport]).toEqual([16 << 20, 'shm']);
  expect(net.stats().bytesSent - before).toBeGreaterThan(1 << 20);
});

test('the file decides which server is reached, and whether any is', async () => {
  const { server, path } = await serve();
  await ask(path);
  rmSync(path);
  await expect(ask(path)).rejects.toMatchObject({ code: 'ENOENT', address: path });
  await serve(plain.createServer(report), path);
  expect(await ask(path)).toEqual(['plain', 'ipc', 'SDP_NO_LISTENER']);
  server.close();
  expect(existsSync(path)).toBe(false);
});

test("the file's permissions decide who gets in, at each connection", async (context) => {
  needs(context, process.geteuid() === 0, 'needs root, to act as another user');
  const OTHER = 12345;
  const top = scratch();
  chmodSync(top, 0o755);
  mkdirSync(`${top}/run`, 0o755);
  const server = net.createServer({ sdp: { ...sdp, allowUsers: [OTHER] } }, report);
  const { path } = await serve(server, `${top}/run/app.sock`);
  const client = local.node(
    async ({ net, send, receive }, uid, path, sdp) => {
      const { connect } = net;
      process.setgroups([]);
      process.setgid(uid);
      process.setuid(uid);
      for (;;)
        send(
          await connect({ path, sdp: { ...sdp, ...(await receive()) } })
            .toArray()
            .then(String, ({ code }) => code),
        );
    },
    { args: [OTHER, path, sdp] },
  );
  const attempt = (allowUsers = [0]) => {
    client.send({ allowUsers });
    return client.next();
  };
  chmodSync(path, 0o666);
  expect([await attempt(), await attempt([])]).toEqual(['shm', 'ipc']);
  chmodSync(path, 0o660);
  expect(await attempt()).toBe('EACCES');
  chownSync(path, 0, OTHER);
  expect(await attempt()).toBe('shm');
  chmodSync(`${top}/run`, 0o700);
  expect(await attempt()).toBe('EACCES');
});

test('HTTP and TLS run over it under the preload', async () => {
  const path = `${scratch()}/web.sock`;
  const fetchBoth = async ({ require }, socketPath) => {
    const { once } = require('node:events');
    const psk = Buffer.alloc(16);
    const ciphers = 'PSK+HIGH';
    const seen = [];
    for (const name of ['http', 'https']) {
      const web = require(name);
      const answer = (request, response) => response.end(request.socket.transport);
      const server = web.createServer({ ciphers, pskCallback: () => psk }, answer).listen(socketPath);
      const agent = new web.Agent({
        ciphers,
        pskCallback: () => ({ psk, identity: 'x' }),
        checkServerIdentity() {},
      });
      const [response] = await once(web.get({ socketPath, agent }), 'response');
      seen.push(response.socket.transport, String(await response.toArray()));
      await once(server.close(), 'close');
    }
    return seen;
  };
  const env = { SDP_UNIX_PATHS: '1', SDP_FALLBACK_DELAY: '20000' };
  const child = local.node(fetchBoth, { args: [path], nodeArgs: ['-r', 'sdp-net/register'], env });
  expect(await child.result()).toEqual(Array(4).fill('shm'));
});

test.for(['rr', 'none'])(
  'a cluster shares it by policy %s, and outlives its first worker',
  async (policy) => {
    const path = `${scratch()}/app.sock`;
    const env = { SDP_UNIX_PATHS: 'true', NODE_CLUSTER_SCHED_POLICY: policy };
    const { run } = await startCluster(local, { workers: 1, listen: { path }, env });
    const client = startClient(local, { path, sdp });
    expect(await client.ask(4)).toEqual({ 'shm 1': 4 });
    await run('fork');
    await run('kill', 1);
    expect(await client.ask(4)).toEqual({ 'shm 2': 4 });
  },
);
