// A stream returns to its TCP connection before its descriptor goes to another process.
import { drive } from '../support/children/driven.mjs';
import {
  complete,
  DIRECT,
  ECHO,
  eventually,
  expect,
  KiB,
  MiB,
  nextPort,
  outcome,
  test,
} from './support/index.mjs';

function balancer({ net, require, send }, port) {
  const child = require('node:child_process').fork('test/net/programs/taker.cjs', {
    execArgv: ['-r', 'sdp-net/register'],
  });
  const answer = (socket) => void socket.pipe(socket);
  const pass = (socket) => child.send(String(answer), socket);
  net
    .createServer({ pauseOnConnect: true }, (socket) => {
      const passSoon = () => setTimeout(pass, 500, socket);
      socket.transport === 'rdma' ? passSoon() : socket.once('transportchange', passSoon);
    })
    .listen(port, '::', () => send('listening'));
}

test('a child that is sent a socket gets its unread bytes, and joins RDMA again', async ({ a, B, port }) => {
  await a.node(balancer, { args: [port] }).next();
  for (const host of [a.address, a.address6]) {
    const client = await B.connect({ host, port });
    expect(outcome(await client.joined())).toBe('rdma');
    await client.send(200_000);
    expect(await client.moved(2)).toMatchObject({ moves: ['rdma>tcp', 'tcp>rdma'] });
    await client.send(MiB, { end: true });
    expect(await client.closed()).toMatchObject(complete(MiB + 200_000, ['rdma>tcp', 'tcp>rdma']));
  }
});

test('sockets that are handed to cat by a process that then exits lose no byte', async ({ a, B, port }) => {
  const sizes = [0, 100, 10 * KiB, 300 * KiB];
  const server = drive({}, a);
  await server.run(({ serve, kept }, port) => {
    kept.sockets = [];
    return serve(
      (socket) => kept.sockets.push(socket),
      { pauseOnConnect: true, allowHalfOpen: true },
      { port },
    );
  }, port);
  const clients = [];
  for (const size of sizes) {
    clients.push(await B.connect({ host: a.address, port }));
    expect(outcome(await clients.at(-1).joined())).toBe('rdma');
    await clients.at(-1).send(size);
    if (size < 64 * KiB) await eventually(clients.at(-1).state).toMatchObject({ pendingWrites: 0 });
  }
  await server.run(async ({ require, kept, until }) => {
    await until(() => kept.sockets[1].sdpInfo()?.unreadBytes > 0);
    for (const socket of kept.sockets)
      require('node:child_process').spawn('cat', { stdio: [socket, socket, 'ignore'] });
    setImmediate(process.exit);
  });
  await eventually(() => a.run(`kill -0 ${server.pid} 2>&1 || echo gone`)).toMatch(/gone/);
  for (const [i, client] of clients.entries()) {
    await eventually(client.state).toMatchObject({ sent: sizes[i] });
    await client.send(100_000, { end: true });
    expect(await client.closed()).toMatchObject(complete(sizes[i] + 100_000, ['rdma>tcp']));
  }
});

test('a socket whose peer has closed is handed on with all that the peer wrote', async ({ a, B, port }) => {
  const server = drive({}, a);
  await server.run(
    ({ serve, kept }, port) =>
      serve((socket) => Object.assign(kept, { socket }), { pauseOnConnect: true }, { port }),
    port,
  );
  const client = await B.connect({ host: a.address, port, behaviour: { hash: true } });
  expect(outcome(await client.joined())).toBe('rdma');
  await client.send(40_000, { sizes: [1000] });
  await eventually(client.state).toMatchObject({ pendingWrites: 0 });
  await client.call('destroy');
  await eventually(B.stats).toMatchObject({ connections: 0 });
  const hash = async ({ require, kept }) => {
    const child = require('node:child_process').spawn('sha256sum', {
      stdio: [kept.socket, 'pipe', 'ignore'],
    });
    return `${await child.stdout.toArray()}`;
  };
  expect(await server.run(hash)).toContain((await client.state()).sentHash);
});

test("a socket that was dialled directly can't be passed on, and goes on working", async ({ A, B }) => {
  const port = nextPort();
  await A.listen({ port, sdp: DIRECT, behaviour: ECHO });
  const seen = await B.evaluate(
    async ({ net, require }, options) => {
      const socket = net.connect(options);
      await require('node:events').once(socket, 'connect');
      const { spawn } = require('node:child_process');
      const child = spawn('true', { stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
      const errors = [() => spawn('cat', { stdio: [socket] }), () => child.send('socket', socket)].map(
        (pass) => {
          try {
            return pass();
          } catch ({ code, message }) {
            return `${code} ${message}`;
          }
        },
      );
      return { errors, echo: `${await socket.end('still here').toArray()}` };
    },
    { host: A.address, port, sdp: DIRECT },
  );
  expect(seen).toEqual({
    errors: Array(2).fill(expect.stringMatching(/^EOPNOTSUPP .*directDial/)),
    echo: 'still here',
  });
});
