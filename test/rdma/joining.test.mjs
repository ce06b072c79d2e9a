// A stream joins RDMA only between the two holders of its TCP connection.
import { existsSync, rmSync } from 'node:fs';
import {
  complete,
  DIRECT,
  ECHO,
  eventually,
  exchange,
  expect,
  linkByDefault,
  MiB,
  meter,
  nextPort,
  outcome,
  PATIENT,
  RDMA,
  startProgram,
  tally,
  test,
  visit,
} from './support/index.mjs';
import { buildPeer } from './support/peer.mjs';

const unproven = (detail) => ({
  transport: 'tcp',
  fallbackReason: { code: 'SDP_PORT_UNPROVEN', message: expect.stringContaining(detail) },
});

/** As an ordinary user. */
async function startStranger(host, shared, ...args) {
  const stranger = host.spawn([buildPeer(shared, 'stranger'), ...args.map(String)], { user: true });
  await stranger.next();
  return stranger;
}

/** Returns a function that tells how many TCP connections have reached the host since now. */
async function countTcp(host) {
  const read = async () => {
    const [names, values] = (await host.run('grep ^Tcp: /proc/net/snmp'))
      .split('\n')
      .map((row) => row.split(' '));
    return Number(values[names.indexOf('PassiveOpens')]);
  };
  const before = await read();
  return async () => (await read()) - before;
}

/** Trades some bytes with a server that echoes. */
async function echo(B, options) {
  const client = await B.connect({ sdp: PATIENT, ...options });
  await client.send(5000, { end: true });
  const state = await client.closed();
  expect(state).toMatchObject(complete(5000));
  return state;
}

const filter = (host, chain) => host.run(['nft', `table ip test { chain test { ${chain}; }; }`]);

test('with default options a stream begins on TCP, and joins with bytes in flight both ways', async ({
  A,
  B,
  port,
}) => {
  const listener = await A.listen({ port });
  const risen = await meter(B);
  const client = await B.connect({ host: A.address, port });
  await client.send(8 * MiB, { sizes: [100, 50_000] });
  const server = await listener.accept();
  await server.send(8 * MiB, { sizes: [100, 50_000] });
  for (const end of [client, server]) expect(await end.moved()).toMatchObject({ moves: ['tcp>rdma'] });
  await Promise.all([client, server].map((end) => end.received(8 * MiB)));
  await exchange({ client, server }, MiB, { moves: ['tcp>rdma'] });
  expect(await risen()).toMatchObject({
    established: { rdma: 1, tcp: 0 },
    bytesSent: expect.toSatisfy((n) => n > MiB / 2),
  });
});

test('one unseen TCP connection fetches the key for all the first connects, and the later ones', async ({
  a,
  A,
  B,
  port,
}) => {
  const listener = await A.listen({ port, behaviour: ECHO });
  const tcp = await countTcp(a);
  const group = await B.connectMany(20, { host: A.address, port, sdp: PATIENT });
  expect(tally(await group.finish(100), outcome)).toEqual({ rdma: 20 });
  expect(outcome(await echo(B, { host: A.address, port }))).toBe('rdma');
  expect([await tcp(), (await listener.state()).accepted]).toEqual([21 + 1, 21]);

  // A server that has restarted has another secret.
  await listener.close();
  const next = await A.listen({ port, behaviour: ECHO });
  const again = await B.connectMany(5, { host: A.address, port, sdp: PATIENT });
  expect(tally(await again.finish(100), outcome)).toEqual({ rdma: 5 });
  expect([await tcp(), (await next.state()).accepted]).toEqual([26 + 2, 5]);
});

test('it counts toward neither maxConnections nor close(), and keeps neither process alive', async ({
  a,
  b,
  port,
}) => {
  const serve = async ({ net, require, send, receive }, port) => {
    const { once } = require('node:events');
    const seen = [];
    const server = net.createServer({ sdp: { fallbackDelay: 600_000 } }, (socket) =>
      seen.push(socket.resume().transport),
    );
    server.on('drop', () => seen.push('drop')).maxConnections = 1;
    send((await once(server.listen(port), 'listening')).length);
    await receive();
    await once(server.close(), 'close');
    return seen;
  };
  // The second asks for its key while the server is full.
  const dial = async ({ net, require, receive }, hosts, port) => {
    const { once } = require('node:events');
    await receive();
    const sockets = [];
    for (const host of hosts) {
      sockets.push(net.connect({ host, port, sdp: { fallbackDelay: 600_000 } }).on('error', () => {}));
      await once(sockets.at(-1), 'connect');
    }
    await new Promise((done) => sockets[1].resume().on('close', done));
    sockets[0].end();
    return sockets[0].transport;
  };
  const server = a.node(serve, { args: [port] });
  const client = b.node(dial, { args: [[a.address, a.address6], port] });
  client.send(await server.next());
  expect(await client.result()).toBe('rdma');
  server.send('close');
  expect(await server.result()).toEqual(['rdma', 'drop']);
});

test("a port that the firewall closes admits no one, whatever the client's options", async ({
  a,
  A,
  B,
  port,
  network: _,
}) => {
  const dropped = nextPort();
  const listeners = [await A.listen({ port, behaviour: ECHO }), await A.listen({ port: dropped })];
  // A key that the client has already must not get it in either.
  expect(outcome(await echo(B, { host: A.address, port }))).toBe('rdma');
  const rules = `tcp dport ${port} reject with tcp reset; tcp dport ${dropped} counter drop`;
  await filter(a, `type filter hook input priority 0; ${rules}`);
  for (const sdp of [undefined, PATIENT, RDMA, DIRECT, { directDial: true, ...PATIENT }]) {
    const refused = await B.connect({ host: A.address, port, sdp });
    expect((await refused.closed()).error).toMatchObject({ code: 'ECONNREFUSED', syscall: 'connect' });
  }
  const waiting = await Promise.all(
    [undefined, RDMA].map((sdp) => B.connect({ host: A.address, port: dropped, sdp })),
  );
  // Each has repeated its SYN by then.
  await eventually(async () =>
    Number((await a.run('nft list table ip test')).match(/packets (\d+)/)[1]),
  ).toBeGreaterThanOrEqual(4);
  for (const client of waiting) {
    expect((await client.state()).events).toEqual([]);
    await client.call('destroy');
  }
  expect(await Promise.all(listeners.map((each) => each.state()))).toMatchObject([
    { accepted: 1 },
    { accepted: 0 },
  ]);

  await a.run('nft delete table ip test');
  await eventually(async () => outcome(await echo(B, { host: A.address, port }))).toBe('rdma');
});

test('a redirected port reaches the redirected server', async ({ a, A, B, port, network: _ }) => {
  const truePort = nextPort();
  const [passedBy, reached] = [await A.listen({ port }), await A.listen({ port: truePort, behaviour: ECHO })];
  await filter(a, `type nat hook prerouting priority 0; tcp dport ${port} redirect to ${truePort}`);
  for (const sdp of [undefined, { fallbackDelay: 1000 }])
    expect(await echo(B, { host: A.address, port, sdp })).toMatchObject({ transport: 'tcp' });
  const insisting = await B.connect({
    host: A.address,
    port,
    sdp: { ...RDMA, maxCmRetries: 0, cmResponseTimeout: 18 },
  });
  expect((await insisting.closed()).error).toMatchObject({ syscall: 'connect' });
  expect([(await passedBy.state()).accepted, (await reached.state()).accepted]).toEqual([0, 2]);
});

test('a firewall that clears the urgent flag leaves a stream on TCP, and whole', async ({
  a,
  b,
  A,
  B,
  port,
  network: _,
}) => {
  await A.listen({ port, behaviour: ECHO });
  const clear = 'tcp flags & urg == urg tcp flags set psh | ack';
  await Promise.all([a, b].map((host) => filter(host, `type filter hook output priority 0; ${clear}`)));
  expect(await echo(B, { host: A.address, port })).toMatchObject(unproven('sent no key'));
});

test('a plain client is served though its segment size says that it waits', async ({
  b,
  A,
  B,
  port,
  network: _,
}) => {
  const listener = await A.listen({ port });
  for (const size of [1235, 1237, 1239]) {
    await b.run('nft flush ruleset');
    await filter(b, `type filter hook output priority 0; tcp flags syn tcp option maxseg size set ${size}`);
    const client = await B.connect({ host: A.address, port, plain: true });
    await client.send(1);
    await exchange({ client, server: await listener.accept() }, 5000);
  }
});

test('a stranger beside a plain server gets nothing, and the server no stray byte', async ({
  a,
  A,
  B,
  port,
  shared,
}) => {
  const listener = await A.listen({ port, plain: true, behaviour: ECHO });
  const stranger = await startStranger(a, shared, 'listen', a.address, port);
  expect(await echo(B, { host: A.address, port })).toMatchObject(unproven('sent no key'));
  await eventually(listener.ends).toMatchObject([complete(5000), complete(0)]);
  expect(await stranger.next()).toBe(false);

  const insisting = await B.connect({ host: A.address, port, sdp: RDMA });
  await insisting.send(5000);
  expect((await insisting.closed()).error.fallbackReason.code).toBe('SDP_PORT_UNPROVEN');
  expect(await stranger.next()).toBe(false);
  for (const { received } of (await listener.ends()).slice(2)) expect(received).toBe(0);
});

test("a plain server's greeting, which a stranger can read too, is no key", async ({
  a,
  A,
  B,
  port,
  shared,
}) => {
  const listener = await A.listen({ port, plain: true });
  await startStranger(a, shared, 'listen', a.address, port);
  const client = await B.connect({ host: A.address, port, sdp: PATIENT });
  await listener.accept();
  await (await listener.accept()).send(32);
  expect(await client.ready()).toMatchObject(unproven('sent no key'));
});

test('a stranger who takes the port after a proven listener gets nothing', async ({
  a,
  A,
  B,
  port,
  shared,
}) => {
  const listener = await A.listen({ port, behaviour: ECHO });
  expect(outcome(await echo(B, { host: A.address, port }))).toBe('rdma');
  await listener.close();
  const stranger = await startStranger(a, shared, 'listen', a.address, port);
  await A.listen({ port, plain: true, behaviour: ECHO });
  expect(await echo(B, { host: A.address, port })).toMatchObject(unproven('sent no key'));
  expect(await stranger.next()).toBe(false);
});

test("a stranger who offers a proxy's connection, and has it relay the token, takes nothing", async ({
  b,
  A,
  B,
  port,
  shared,
}) => {
  const localPort = nextPort();
  await A.listen({ port, behaviour: ECHO });
  const stranger = await startStranger(b, shared, 'offer', A.address, port, localPort);
  await B.evaluate(
    ({ require, program }, options) => {
      program.proxied = require('node:net').connect(options);
    },
    { host: A.address, port, localPort },
  );
  const relayed = Array(100).fill(await stranger.next());
  const echoed = await B.evaluate(
    async ({ program }, bytes) => [...Buffer.concat(await program.proxied.end(Buffer.from(bytes)).toArray())],
    relayed,
  );
  expect(echoed).toEqual(relayed);
});

test("a stranger's offer does not hold up a plain client whose server speaks first", async ({
  b,
  A,
  B,
  port,
  shared,
}) => {
  const localPort = nextPort();
  // A connection that waited would outlast the test.
  const listener = await A.listen({ port, sdp: { fallbackDelay: 600_000 } });
  await startStranger(b, shared, 'offer', A.address, port, localPort);
  await visit(B, listener, { host: A.address, localPort, plain: true });
});

test('a server without TCP takes clients that join, and turns the others away', async ({ A, B }) => {
  const listener = await A.listen({ port: 0, sdp: { ...RDMA, cmAcceptTimeout: 19 } });
  for (const host of [A.address, A.address6])
    expect(outcome((await visit(B, listener, { host, sdp: PATIENT }))[0])).toBe('rdma');
  const { port } = await listener.state();
  const { error } = await (await B.connect({ host: A.address, port, plain: true })).closed();
  expect(error.code).toBe('ECONNRESET');
  expect(await listener.state()).toMatchObject({ accepted: 2 });
});

test('a server that answers and ends at once serves a client without TCP', async ({ a, B, port }) => {
  const serve = ({ net, send }, port) =>
    void net.createServer((socket) => socket.end(socket.transport)).listen(port, () => send());
  await a.node(serve, { args: [port] }).next();
  const read = ({ net }, options) => net.connect(options).setEncoding('utf8').toArray();
  expect(await B.evaluate(read, { host: a.address, port, sdp: RDMA })).toEqual(['rdma']);
});

test('a server stops waiting for a client that has', async ({ a, A, B, port, network: _ }) => {
  // A connection that waited would outlast the test.
  const listener = await A.listen({ port, sdp: { fallbackDelay: 600_000 } });
  const client = await B.connect({ host: a.second.address, port, sdp: PATIENT });
  await client.send(1);
  expect(await (await listener.accept()).received(1)).toMatchObject({ transport: 'tcp' });
});

test('a connection that a busy server has yet to accept joins when it wakes', async ({
  A,
  B,
  port,
  shared,
}) => {
  const listener = await A.listen({ port });
  const blocked = A.evaluate(({ require }, file) => {
    const fs = require('node:fs');
    fs.writeFileSync(file, '');
    const nap = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    for (let i = 0; i < 1200 && fs.existsSync(file); i++) nap();
  }, `${shared}/blocked`);
  await eventually(() => existsSync(`${shared}/blocked`)).toBe(true);
  const client = await B.connect({ host: A.address, port });
  await client.send(5000);
  expect(await client.ready()).toMatchObject({ transport: 'tcp' });
  rmSync(`${shared}/blocked`);
  await blocked;
  const server = await listener.accept();
  for (const end of [client, server]) expect(outcome(await end.joined())).toBe('rdma');
  await exchange({ client, server }, 100_000);
});

test('a server that calls setuid() after listen() serves on TCP, and says why', async ({ a, B, port }) => {
  const A = startProgram(a);
  const earlier = await linkByDefault(A, B);
  const listener = await A.listen({ port });
  await A.evaluate(() => process.setuid(65534));
  const [client, server] = await visit(B, listener, { host: A.address, sdp: { fallbackDelay: 500 } });
  expect(client.transport).toBe('tcp');
  expect(server.fallbackReason.message).toMatch(/changed its user or group/);
  await exchange(earlier, 100_000, { moves: expect.any(Array) });
});
