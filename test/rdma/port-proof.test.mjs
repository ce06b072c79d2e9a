// Where TCP is allowed, a client uses an RDMA listener only once that has shown that it owns the TCP port too.
import { existsSync, rmSync } from 'node:fs';
import {
  complete,
  ECHO,
  eventually,
  expect,
  NO_RESUME,
  nextPort,
  outcome,
  PATIENT,
  RDMA,
  tally,
  test,
  visit,
} from './support/index.mjs';
import { buildPeer } from './support/peer.mjs';

const unproven = (detail) => ({
  transport: 'tcp',
  fallbackReason: { code: 'SDP_PORT_UNPROVEN', message: expect.stringContaining(detail) },
});

/** As an ordinary user. Each of its messages is how many a client sent it. */
async function startStranger(host, shared, ...ports) {
  const stranger = host.spawn([buildPeer(shared, 'stranger'), 'listen', host.address, ...ports.map(String)], {
    user: true,
  });
  expect(await stranger.next()).toBe('listening');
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

test('one unseen TCP connection serves all the first connects, and the later ones', async ({
  a,
  A,
  B,
  port,
}) => {
  // A standby link would be one more.
  const listener = await A.listen({ port, behaviour: ECHO, sdp: NO_RESUME });
  const tcp = await countTcp(a);
  const group = await B.connectMany(20, { host: A.address, port, sdp: PATIENT });
  expect(tally(await group.finish(100), outcome)).toEqual({ rdma: 20 });
  expect(outcome(await echo(B, { host: A.address, port }))).toBe('rdma');
  expect([await tcp(), (await listener.state()).accepted]).toEqual([1, 21]);

  // A server that has restarted has another secret.
  await listener.close();
  const next = await A.listen({ port, behaviour: ECHO, sdp: NO_RESUME });
  const again = await B.connectMany(5, { host: A.address, port, sdp: PATIENT });
  expect(tally(await again.finish(100), outcome)).toEqual({ rdma: 5 });
  expect([await tcp(), (await next.state()).accepted]).toEqual([2, 5]);
});

test('it counts toward neither maxConnections nor close(), and keeps neither process alive', async ({
  a,
  b,
  port,
}) => {
  const serve = async ({ net, require, send, receive }, port) => {
    const { once } = require('node:events');
    const seen = [];
    const server = net.createServer((socket) => seen.push(socket.resume().transport));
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
    return sockets.map(({ transport }) => transport);
  };
  const server = a.node(serve, { args: [port] });
  const client = b.node(dial, { args: [[a.address, a.address6], port] });
  client.send(await server.next());
  expect(await client.result()).toEqual(['rdma', 'rdma']);
  server.send('close');
  expect(await server.result()).toEqual(['rdma', 'drop']);
});

test('a stranger beside a plain server gets nothing, and the server no stray byte', async ({
  a,
  A,
  B,
  port,
  shared,
}) => {
  const listener = await A.listen({ port, plain: true, behaviour: ECHO });
  const stranger = await startStranger(a, shared, port);
  expect(await echo(B, { host: A.address, port })).toMatchObject(unproven('sent no key'));
  await eventually(listener.ends).toMatchObject([complete(0), complete(5000)]);

  // It is good enough to take in a client that asks for no proof, and this is the first that it has accepted.
  const trusting = await B.connect({ host: A.address, port, sdp: RDMA });
  expect(outcome(await trusting.ready())).toBe('rdma');
  await trusting.call('resetAndDestroy');
  expect(await stranger.next()).toBeGreaterThan(0);
});

test("a plain server's greeting, which a stranger can read too, is no key", async ({
  a,
  A,
  B,
  port,
  shared,
}) => {
  const listener = await A.listen({ port, plain: true });
  await startStranger(a, shared, port);
  const client = await B.connect({ host: A.address, port, sdp: PATIENT });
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
  const stranger = await startStranger(a, shared, port);
  const client = await B.connect({ host: A.address, port, sdp: PATIENT });
  await client.send(5000);
  expect((await client.closed()).error).toMatchObject({ code: 'ECONNREFUSED', syscall: 'connect' });
  expect(await stranger.next()).toBe(0);
});

test('a stranger who relays to the true listener gets nothing', async ({
  a,
  A,
  port,
  shared,
  network: _,
}) => {
  const truePort = nextPort();
  const listener = await A.listen({ port: truePort, behaviour: ECHO });
  await filter(a, `type nat hook output priority 0; tcp dport ${port} dnat to ${A.address}:${truePort}`);
  const stranger = await startStranger(a, shared, port, truePort);
  // With the stranger's own address, the client even gets its key.
  const sdp = { ...PATIENT, transports: ['rdma', 'tcp'] };
  expect(await echo(A, { host: A.address, port, sdp })).toMatchObject(unproven('not signed'));
  expect(await stranger.next()).toBe(0);
  expect(await listener.state()).toMatchObject({ accepted: 1 });
});

test("announcing another client's address takes nothing from it", async ({ b, A, B, port, shared }) => {
  const listener = await A.listen({ port });
  const [speaking, silent] = [nextPort(), nextPort()];
  for (const localPort of [speaking, silent]) {
    await b.run([buildPeer(shared, 'stranger'), 'announce', A.address, `${port}`, `${localPort}`], {
      user: true,
    });
  }
  const client = await B.connect({ host: A.address, port, localPort: speaking, plain: true });
  await client.send(5000, { end: true });
  const server = await listener.accept();
  await server.send(5000, { end: true });
  expect([await client.closed(), await server.closed()]).toMatchObject([complete(5000), complete(5000)]);
  await visit(B, listener, { host: A.address, localPort: silent, plain: true });
});

test('a firewall that closes the TCP port counts', async ({ a, A, B, port, network: _ }) => {
  const dropped = nextPort();
  const listeners = [await A.listen({ port, behaviour: ECHO }), await A.listen({ port: dropped })];
  const rules = `tcp dport ${port} reject with tcp reset; tcp dport ${dropped} counter drop`;
  await filter(a, `type filter hook input priority 0; ${rules}`);
  const refused = await B.connect({ host: A.address, port, sdp: PATIENT });
  expect((await refused.closed()).error).toMatchObject({ code: 'ECONNREFUSED', syscall: 'connect' });

  const waiting = await B.connect({ host: A.address, port: dropped, sdp: PATIENT });
  await eventually(() => a.run('nft list table ip test')).toMatch(/packets [1-9]/);
  expect((await waiting.state()).events).toEqual([]);
  await waiting.call('destroy');
  for (const listener of listeners) expect(await listener.state()).toMatchObject({ accepted: 0 });

  await a.run('nft delete table ip test');
  expect(outcome(await echo(B, { host: A.address, port }))).toBe('rdma');
});

test('a server without TCP proves itself too, and goes on refusing there', async ({ A, B }) => {
  const listener = await A.listen({ port: 0, sdp: RDMA });
  for (const host of [A.address, A.address6]) {
    expect(outcome((await visit(B, listener, { host, sdp: PATIENT }))[0])).toBe('rdma');
  }
  const { port, accepted } = await listener.state();
  expect(accepted).toBe(2);
  const { error } = await (await B.connect({ host: A.address, port, plain: true })).closed();
  expect(error.code).toBe('ECONNREFUSED');
  await expect(A.listen({ port, plain: true })).rejects.toMatchObject({ code: 'EADDRINUSE' });
  await listener.close();
  await A.listen({ port, plain: true });
});

test('a busy server keeps its proven clients on RDMA, and gives a new one its key on waking', async ({
  a,
  A,
  B,
  port,
  shared,
}) => {
  const listener = await A.listen({ port, behaviour: ECHO });
  expect(outcome(await echo(B, { host: A.address, port }))).toBe('rdma');
  const tcp = await countTcp(a);
  const blocked = A.evaluate(({ require }, file) => {
    const fs = require('node:fs');
    fs.writeFileSync(file, '');
    const nap = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    for (let i = 0; i < 1200 && fs.existsSync(file); i++) nap();
  }, `${shared}/blocked`);
  await eventually(() => existsSync(`${shared}/blocked`)).toBe(true);

  const connect = async (options) => (await B.connect({ port, ...options })).ready();
  expect(outcome(await connect({ host: A.address, sdp: PATIENT }))).toBe('rdma');
  const patient = await B.connect({ host: A.address6, port, sdp: PATIENT });
  await eventually(tcp).toBe(1);
  expect(await connect({ host: A.address6, sdp: { fallbackDelay: 100 } })).toMatchObject(
    unproven('fallbackDelay'),
  );
  rmSync(`${shared}/blocked`);
  await blocked;
  expect(outcome(await patient.ready())).toBe('rdma');
  await eventually(async () => tally(await listener.ends(), ({ transport }) => transport)).toEqual({
    rdma: 3,
    tcp: 1,
  });
});

test("the wait for a key doesn't count toward an address's time", async ({ a, A, B, port, shared }) => {
  const listener = await A.listen({ port, plain: true });
  await startStranger(a, shared, port);
  // The server leaves the request for a key unanswered.
  await B.connect({ host: A.address, port, sdp: PATIENT });
  await listener.accept();
  const state = await B.evaluate(
    ({ program }, addresses, options) => {
      const lookup = (_name, _options, done) => done(null, addresses);
      return program.connect({ ...options, lookup }).ready();
    },
    [
      { address: A.address, family: 4 },
      { address: A.address6, family: 6 },
    ],
    {
      host: 'server',
      port,
      autoSelectFamilyAttemptTimeout: 3000,
      sdp: { fallbackDelay: 3500 },
    },
  );
  expect(state).toMatchObject({ ...unproven('fallbackDelay'), remote: { address: A.address } });
  await eventually(listener.state).toMatchObject({ accepted: 2 });
});
