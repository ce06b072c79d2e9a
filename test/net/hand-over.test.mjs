// A socket that is handed to another process or thread. What is run on TCP too shows what node:net does.
import { execFileSync, fork, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import net from 'sdp-net';
import { expect, onTestFinished, test } from 'vitest';
import { closed, connect, drive, local, pair, pattern, readAll, serve, until } from '../support/index.mjs';
import { fill, nodeMajor, onEachTransport, PATIENT } from './transports.mjs';

const TAKER = `${import.meta.dirname}/programs/taker.cjs`;
const halfOpen = { allowHalfOpen: true };

/** `give(socket, fn)` runs `fn(socket, { closed, once, require })` in the child. `next()` is its value. */
function taker(options = {}) {
  const child = fork(TAKER, { execArgv: ['--import', 'sdp-net/register'], ...options });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.give = (socket, fn, how) => promisify(child.send).call(child, String(fn), socket, how);
  child.next = async () => (await once(child, 'message'))[0];
  return child;
}

const echo = (socket) => void socket.pipe(socket);
const addresses = (socket) => [
  socket.address(),
  socket.remoteAddress,
  socket.remoteFamily,
  socket.remotePort,
];
const roundTrip = async (client, bytes) => (await readAll(client.end(bytes))).equals(Buffer.from(bytes));

onEachTransport((transport) => {
  const paused = () => pair({ transport, client: halfOpen, server: { pauseOnConnect: true, ...halfOpen } });

  test.each([
    ['with sdp-net', {}],
    ['without sdp-net', { execArgv: [] }],
    ['with advanced serialization', { serialization: 'advanced' }],
  ])('a child %s echoes all, what came before the send too', async (_, options) => {
    const { client, peer } = await paused();
    const bytes = pattern(5e6);
    const echoed = roundTrip(client, bytes);
    await taker(options).give(peer, echo);
    expect(await echoed).toBe(true);
    await until(() => net.connections().every(({ role }) => role !== 'server'));
  });

  test.each([
    ['127.0.0.2', '127.0.0.2'],
    ['::', '127.0.0.1'],
    ['::1', '::1'],
  ])('a child that is still starting sees the addresses of a server on %s', async (bound, host) => {
    const { server, port } = await serve(undefined, {}, { host: bound });
    const [[peer]] = await Promise.all([once(server, 'connection'), connect(port, { host }, transport)]);
    const expected = addresses(peer);
    const child = taker();
    await child.give(peer, addresses);
    expect(await child.next()).toEqual(expected);
  });

  test('many sockets sent in one tick each reach the child', async () => {
    const pairs = await Promise.all(Array.from({ length: 20 }, paused));
    const child = taker();
    await Promise.all(pairs.map(({ peer }) => child.give(peer, echo)));
    for (const [i, { client }] of pairs.entries()) expect(await roundTrip(client, `${i}`)).toBe(true);
  });

  test('what the sender wrote comes first, and what it read stays with it', async () => {
    const { client, peer } = await pair({ transport });
    client.write('read');
    await until(() => peer.readableLength === 4);
    peer.write('parent, ');
    await taker().give(peer, (socket) => void socket.end('child'));
    expect([String(await readAll(client)), String(peer.read())]).toEqual(['parent, child', 'read']);
  });

  test('the child may end first, and go on reading', async () => {
    const { client, peer } = await paused();
    const child = taker();
    await child.give(peer, async (socket) => (await socket.end('bye').toArray()).join(''));
    expect(String(await readAll(client))).toBe('bye');
    client.end('still here');
    expect(await child.next()).toBe('still here');
  });

  test('an end that either side made before the send carries over', async () => {
    const child = taker();
    // Node reads a socket that arrives while `--import` is loading, and would close it before any listener saw it.
    await child.give(undefined, () => 'listening');
    await child.next();
    const first = await pair({ transport, client: halfOpen, server: halfOpen });
    first.client.end();
    await once(first.peer, 'end');
    await child.give(first.peer, (socket) => {
      socket.allowHalfOpen = true;
      socket.on('end', () => socket.end('saw the end'));
    });
    expect(String(await readAll(first.client))).toBe('saw the end');

    const second = await paused();
    await once(second.peer.end(), 'finish');
    await child.give(second.peer, (socket, { closed }) => {
      socket.write('late');
      return closed(socket);
    });
    expect(await child.next()).toBe('EPIPE');
  });

  test('resets carry over, both ways', async () => {
    const child = taker();
    const first = await paused();
    await child.give(first.peer, (socket, { closed }) => {
      socket.write('ready');
      return closed(socket);
    });
    await once(first.client, 'data');
    first.client.resetAndDestroy();
    expect(await child.next()).toBe('ECONNRESET');

    const second = await paused();
    await child.give(second.peer, (socket) => void socket.once('data', () => socket.resetAndDestroy()));
    await child.give(undefined, () => 'acknowledged');
    await child.next();
    second.client.write('now');
    expect((await closed(second.client)).code).toBe('ECONNRESET');
  });

  test('a child that does not read stops the writer', async () => {
    const { client, peer } = await paused();
    await taker().give(peer, (socket) => void socket.pause());
    expect(await fill(client)).toBeLessThan(2 ** 25);
  });

  test('the server counts a socket that is with a child, and waits for it to close', async () => {
    const { client, peer, server } = await paused();
    await taker().give(peer, echo);
    const count = promisify(server.getConnections).bind(server);
    expect(await count()).toBe(1);
    let isClosed = false;
    const closing = once(server.close(), 'close').then(() => (isClosed = true));
    client.write('x');
    await once(client, 'data');
    expect(isClosed).toBe(false);
    client.end();
    await closing;
  });

  test('with keepOpen, both write, and the connection ends when both have closed', async () => {
    const { client, peer } = await paused();
    const child = taker();
    const expected = addresses(peer);
    peer.write('1');
    await child.give(
      peer,
      (socket, { closed }) => {
        socket.write('2', () => socket.destroy());
        return closed(socket);
      },
      { keepOpen: true },
    );
    await child.next();
    expect([peer.transport, peer.bytesWritten, addresses(peer)]).toEqual(['tcp', 1, expected]);
    peer.write('3', () => peer.destroy());
    expect(String(await readAll(client))).toBe('123');
  });

  test('a child sends a socket to its parent, which sends it on', async () => {
    const transports = [];
    const { server, port } = await serve((socket) => transports.push(socket.transport));
    const first = taker({ env: { ...process.env, SDP_TRANSPORTS: transport, PORT: port } });
    await first.give(undefined, (_, { require }) => {
      const socket = require('node:net').connect(process.env.PORT, '127.0.0.1', () =>
        process.send([socket.localPort, socket.remotePort], socket),
      );
    });
    const [[peer], [ports, socket]] = await Promise.all([once(server, 'connection'), once(first, 'message')]);
    expect([...transports, socket.localPort, socket.remotePort]).toEqual([transport, ...ports]);
    const expected = String([peer.remotePort, port]);
    await taker().give(socket, (socket) => void socket.end(String([socket.localPort, socket.remotePort])));
    expect(String(await readAll(peer))).toBe(expected);
  });

  test.each([
    ['itself', (socket) => socket],
    ['its handle', (socket) => socket._handle],
    ['its descriptor', (socket) => socket._handle.fd],
  ])("it is a child's stdio, named by %s", async (_, name) => {
    const { client, peer } = await paused();
    spawn('cat', { stdio: [name(peer), name(peer), 'ignore'] });
    peer.destroy();
    expect(await roundTrip(client, pattern(3e6))).toBe(true);
  });

  test('a child finds the addresses on its stdin, and the parent goes on afterwards', async () => {
    const { client, peer } = await paused();
    const script = 'fs.writeSync(1, String(process.stdin.remotePort)); process.exit()';
    await once(
      spawn(process.execPath, ['-r', 'sdp-net', '-e', script], { stdio: [peer, peer, 'inherit'] }),
      'exit',
    );
    const { localPort } = client;
    client.end('in');
    expect(String(await readAll(peer))).toBe('in');
    peer.end(' out');
    expect(String(await readAll(client))).toBe(`${localPort} out`);
  });

  test('an HTTP server goes on parsing a socket on which a child has answered', async () => {
    const web = http.createServer(({ url, socket }, response) => {
      if (url !== '/child') return response.end('parent');
      spawn('printf', ['child, '], { stdio: ['ignore', socket, 'ignore'] }).on('exit', () => {
        socket.resume()._handle.readStart();
        response.end();
      });
    });
    const { port } = await serve((socket) => web.emit('connection', socket));
    const client = await connect(port, {}, transport);
    client.write('GET /child HTTP/1.1\r\nHost: a\r\n\r\n');
    const all = readAll(client);
    await until(() => client.bytesRead > 'child, '.length);
    client.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n');
    expect(String(await all)).toMatch(/^child, HTTP.*parent$/s);
  });

  test('it is the output of a synchronous child', async () => {
    const { client, peer } = await paused();
    const { fd } = peer._handle;
    peer.write('0');
    expect(spawnSync('sh', ['-c', 'printf 1; printf 2 >&2'], { stdio: ['ignore', fd, fd] }).status).toBe(0);
    execFileSync('printf', ['3'], { stdio: ['ignore', fd, 'ignore'] });
    peer.end('4');
    expect(String(await readAll(client))).toBe('01234');
  });

  test("a child that was forked and unref'd before sdp-net loaded takes one", async () => {
    const answer = await local.call(
      async (tools, program, transport) => {
        const { once } = tools.require('node:events');
        const child = tools.require('node:child_process').fork(program);
        child.unref();
        const sdp = { transports: [transport] };
        let sentOn;
        const server = tools.net.createServer({ sdp }, (socket) => {
          sentOn = socket.transport;
          child.send('(s) => void s.end("child")', socket);
        });
        await once(server.listen(0, '127.0.0.1'), 'listening');
        const client = tools.net.connect({ port: server.address().port, host: '127.0.0.1', sdp });
        const text = (await client.toArray()).join('');
        child.kill();
        server.close();
        return [sentOn, text];
      },
      TAKER,
      transport,
    );
    expect(answer).toEqual([transport, 'child']);
  });

  test('where Node can move a socket to a worker, it works there', async () => {
    const { client, peer } = await paused();
    const source = `require('sdp-net');
      require('node:worker_threads').parentPort.once('message', (socket) => socket.end(String(socket.remotePort)));`;
    const worker = new Worker(source, { eval: true });
    onTestFinished(() => worker.terminate());
    const move = () => worker.postMessage(peer, [peer]);
    if (nodeMajor < 26) return expect(move).toThrow();
    const { localPort } = client;
    move();
    expect(String(await readAll(client))).toBe(String(localPort));
  });

  test('a synchronous child may read it, and write more than any buffer holds', async () => {
    const server = drive({ env: PATIENT });
    const port = await server.run(({ serve, require }) =>
      serve((socket) =>
        socket.once('data', () => {
          const { fd } = socket._handle;
          socket.write('go');
          require('node:child_process').spawnSync('cat', { stdio: [fd, fd] });
          socket.destroy();
        }),
      ),
    );
    const client = await connect(port, halfOpen, transport);
    client.write('?');
    await once(client, 'data');
    expect(await roundTrip(client, pattern(2e7))).toBe(true);
  });

  test('all that a finished child wrote arrives, though its parent exits without another turn', async () => {
    const server = drive({ env: PATIENT });
    const port = await server.run(({ serve, require, blockUntil }) =>
      serve((socket) =>
        socket.once('data', () => {
          const { pid } = require('node:child_process').spawn('printf', ['whole'], {
            stdio: ['ignore', socket],
          });
          blockUntil(() => /\) Z/.test(require('node:fs').readFileSync(`/proc/${pid}/stat`, 'utf8')));
          process.exit();
        }),
      ),
    );
    const client = await connect(port, {}, transport);
    client.write('?');
    expect(String(await readAll(client))).toBe('whole');
  });
});

test('a receiver with no descriptor to spare costs only that socket', async () => {
  const { client, peer } = await pair();
  const child = taker({ execPath: 'sh', execArgv: ['-c', 'ulimit -n 64; exec "$0" "$@"', process.execPath] });
  await child.give(undefined, (_, { require }) => {
    try {
      for (let i = 0; i < 64; i++) require('node:fs').openSync('/dev/null');
    } catch ({ code }) {
      return code;
    }
  });
  expect(await child.next()).toBe('EMFILE');
  const [[warning]] = await Promise.all([once(process, 'warning'), readAll(client), child.give(peer, echo)]);
  expect(warning.name).toBe('SentHandleNotReceivedWarning');
});
