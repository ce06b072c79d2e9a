import { once } from 'node:events';
import { promisify } from 'node:util';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { closed, connect, drive, pair, readAll, serve, sleep, until } from '../support/index.mjs';
import { nodeMajor, onEachTransport } from './transports.mjs';

const countOf = (server) => promisify(server.getConnections).call(server);

onEachTransport((transport) => {
  test("past maxConnections, a client is dropped with 'drop'", async () => {
    const { server, port, peer } = await pair({ transport });
    server.maxConnections = 1;
    const [[dropped], extra] = await Promise.all([once(server, 'drop'), connect(port, {}, transport)]);
    expect({ ...dropped }).toEqual({
      localAddress: '127.0.0.1',
      localPort: port,
      localFamily: 'IPv4',
      remoteAddress: '127.0.0.1',
      remotePort: expect.any(Number),
      remoteFamily: 'IPv4',
    });
    expect(await closed(extra)).toBeUndefined();
    peer.destroy();
    await Promise.all([once(server, 'connection'), connect(port, {}, transport)]);
  });

  test('pauseOnConnect reads nothing until resume', async () => {
    const { client, peer } = await pair({ transport, server: { pauseOnConnect: true } });
    client.end('waiting');
    await sleep(10);
    expect([peer.isPaused(), peer.bytesRead]).toEqual([true, 0]);
    expect(String(await readAll(peer))).toBe('waiting');
  });

  test('accepted sockets take the options of their server', async () => {
    const { peer, server } = await pair({ transport, server: { allowHalfOpen: true, highWaterMark: 123 } });
    expect(peer).toMatchObject({
      allowHalfOpen: true,
      readableHighWaterMark: 123,
      writableHighWaterMark: 123,
    });
    expect(peer.server).toBe(server);
  });

  test('blockList is heeded wherever this Node heeds it', async () => {
    const blockList = new net.BlockList();
    blockList.addAddress('127.0.0.1');
    const blocking = await serve((socket) => socket.end('let in'), { blockList });
    const answer = String(await readAll(await connect(blocking.port, {}, transport)));
    const { port } = await serve();
    const outcome = await connect(port, { blockList }, transport).then(
      () => 'connected',
      (error) => error.code,
    );
    expect([answer, outcome]).toEqual(nodeMajor >= 22 ? ['', 'ERR_IP_BLOCKED'] : ['let in', 'connected']);
  });

  test('close() refuses new clients at once, and waits for the old', async () => {
    const { server, port, client, peer } = await pair({ transport });
    let done = false;
    server.close(() => {
      done = true;
    });
    expect(server.transports).toEqual([]);
    await expect(connect(port, {}, transport)).rejects.toMatchObject({
      code: 'ECONNREFUSED',
      errno: -111,
      syscall: 'connect',
      address: '127.0.0.1',
      port,
    });
    expect([done, await countOf(server)]).toEqual([false, 1]);
    client.end('still open');
    expect(String(await readAll(peer))).toBe('still open');
    await until(() => done);
    expect(await countOf(server)).toBe(0);
  });

  test('a closed server listens again on the same port', async () => {
    const { server, port } = await serve((socket) => socket.end('again'));
    await once(server.close().listen(port, '127.0.0.1'), 'listening');
    expect(String(await readAll(await connect(port, {}, transport)))).toBe('again');
  });

  test('a signal or async disposal closes a server', async () => {
    const aborter = new AbortController();
    const aborted = await serve(undefined, {}, { signal: aborter.signal });
    const disposed = await serve();
    aborter.abort();
    await disposed.server[Symbol.asyncDispose]();
    for (const { port } of [aborted, disposed]) {
      await expect(connect(port, {}, transport)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    }
  });
});

test('getConnections and maxConnections count all transports together', async () => {
  const { server, port } = await pair();
  server.maxConnections = 2;
  await Promise.all([once(server, 'connection'), connect(port, {}, 'tcp')]);
  await Promise.all([once(server, 'drop'), connect(port)]);
  expect(await countOf(server)).toBe(2);
});

test('accepted sockets share one hidden class, which keeps the code that serves them fast', async () => {
  const shared = await drive({ nodeArgs: ['--allow-natives-syntax'] }).run(
    async ({ serve, connect, until }) => {
      const accepted = [];
      const port = await serve((socket) => accepted.push(socket.setTimeout(60_000)));
      // The first few show V8 how large such objects get.
      for (let i = 0; i < 12; i++) await connect({ host: '127.0.0.1', port, sdp: { transports: ['shm'] } });
      await until(() => accepted.filter((socket) => socket.remotePort).length === 12);
      return new Function('a', 'b', 'return %HaveSameMap(a, b)')(...accepted.slice(-2));
    },
  );
  expect(shared).toBe(true);
});
