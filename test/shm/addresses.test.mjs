import { once } from 'node:events';
import plain from 'node:net';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import {
  closed,
  connect,
  echo,
  echoed,
  host,
  listen,
  local,
  pair,
  patient,
  serve,
  shmOnly,
} from './common.mjs';
import { driveInOwnNetwork } from './own-network.mjs';

/** A process in a network namespace of its own, where `kept.ip(...commands)` changes the interfaces. */
async function ownNetwork(context) {
  const child = driveInOwnNetwork(context);
  await child.run(({ kept, require }) => {
    kept.ip = (...commands) =>
      require('node:child_process').execFileSync('ip', ['-batch', '-'], {
        input: `${commands.join('\n')}\n`,
      });
    kept.ip(
      'link set lo up',
      'link add v0 type veth peer name v1',
      'link set v0 up',
      'link set v1 up',
      'address add 10.9.0.1/24 dev v0',
      'address add 10.9.1.1/24 dev v1',
      'address add fd00::1/64 dev v0 nodad',
      'address add fe80::1/64 dev v0 nodad',
    );
  });
  return child;
}

/** For each listener and client, the error or the addresses that both ends show. */
async function survey({ net, require, once }, listeners, clients, sdp) {
  const module = sdp ? net : require('node:net');
  const seen = {};
  for (const where of listeners) {
    const server = module.createServer({ sdp }).listen({ ...where, port: 0 });
    await once(server, 'listening');
    const { port, ...bound } = server.address();
    for (const options of clients) {
      const accepted = once(server, 'connection');
      const client = module.connect({ ...options, port, sdp });
      const name = JSON.stringify([where, options]);
      try {
        await once(client, 'connect');
      } catch (error) {
        seen[name] = error.code;
        server.removeAllListeners();
        continue;
      }
      const [peer] = await accepted;
      seen[name] = {
        bound,
        ends: [client, peer].map(
          (end) => `${end.localAddress} ${end.localFamily} ${end.remoteAddress} ${end.remoteFamily}`,
        ),
        portsAgree:
          client.localPort === peer.remotePort && client.remotePort === port && peer.localPort === port,
        onTransport: !sdp || (client.transport === 'shm' && peer.transport === 'shm'),
      };
      client.destroy();
      peer.destroy();
    }
    server.close();
  }
  return seen;
}

test('each listener is reached at the addresses where TCP reaches it, and shows the same ones', async (context) => {
  const child = await ownNetwork(context);
  const hosts = [
    '::',
    '0.0.0.0',
    '127.0.0.1',
    '127.0.0.2',
    '::1',
    '::ffff:127.0.0.1',
    '10.9.0.1',
    '10.9.1.1',
    'fd00::1',
    'fe80::1%v0',
  ];
  const listeners = [
    {},
    { host: '::', ipv6Only: true },
    { host: '::ffff:0.0.0.0' },
    ...hosts.map((host) => ({ host })),
  ];
  const clients = [
    ...[...hosts, 'localhost', '::ffff:10.9.0.1', '0:0:0:0:0:0:0:1', 'FD00::1'].map((host) => ({ host })),
    { host: '127.0.0.1', localAddress: '127.0.0.9' },
    { host: '127.0.0.1', localAddress: '10.9.0.1' },
    { host: '10.9.0.1', localAddress: '10.9.1.1' },
    { host: '10.9.0.1', localAddress: '127.0.0.1' },
    { host: '10.9.0.1', localAddress: '10.9.0.77' },
    { host: '0.0.0.0', localAddress: '10.9.0.1' },
    { host: '::1', localAddress: '::' },
    { host: '::ffff:127.0.0.1', localAddress: '::ffff:127.0.0.9' },
    { host: '::ffff:127.0.0.1', localAddress: '::1' },
  ];
  const expected = await child.run(survey, listeners, clients);
  expect(Object.values(expected).filter((outcome) => outcome.portsAgree).length).toBeGreaterThan(80);
  const seen = await child.run(survey, listeners, clients, patient);
  for (const [name, outcome] of Object.entries(expected)) expect.soft(seen[name], name).toEqual(outcome);
});

test('an address that appears later is reached, and another host is not', async (context) => {
  const child = await ownNetwork(context);
  const seen = await child.run(async ({ net, kept, serve, connect, once, until }) => {
    const sdp = { transports: ['shm'] };
    const port = await serve((socket) => socket.end());
    const [error] = await once(net.connect({ host: '10.9.0.2', port, sdp }), 'error');
    kept.ip('address add 10.9.0.2/32 dev v0');
    const socket = await until(() => connect({ host: '10.9.0.2', port, sdp }).catch(() => {}));
    return [error.code, error.fallbackReason.code, socket.transport];
  });
  expect(seen).toEqual(['EHOSTUNREACH', 'SDP_NO_ROUTE', 'shm']);
});

test('a listener in another network namespace is out of reach', async (context) => {
  const child = await ownNetwork(context);
  const { port } = await serve();
  const attempt = ({ net, closed }, options) => closed(net.connect(options));
  expect(await child.run(attempt, { host, port, sdp: shmOnly })).toBe('ECONNREFUSED');
});

test('servers on several addresses share a port number, plain or not', async () => {
  const { port } = await serve((socket) => socket.end('first'));
  await serve((socket) => socket.end('second'), {}, { host: '127.0.0.2', port });
  await listen(
    plain.createServer((socket) => socket.end('plain')),
    { host: '127.0.0.3', port },
  );
  const read = async (host, transport) =>
    String(await once(await connect(port, { host, sdp: patient }, transport), 'data'));
  expect(await read('127.0.0.1', 'shm')).toBe('first');
  expect(await read('127.0.0.2', 'shm')).toBe('second');
  expect(await read('127.0.0.3', 'tcp')).toBe('plain');
});

test.each([true, false])('a name goes through lookup, with autoSelectFamily %s', async (autoSelectFamily) => {
  const { port } = await serve(undefined, {}, { host: '127.0.0.2' });
  const all = [
    { address: '::1', family: 6 },
    { address: '127.0.0.2', family: 4 },
  ];
  const lookup = (_name, options, callback) =>
    options.all ? callback(null, all) : callback(null, '127.0.0.2', 4);
  for (const sdp of [shmOnly, patient]) {
    const socket = await connect(port, {
      host: 'name',
      lookup,
      autoSelectFamily,
      autoSelectFamilyAttemptTimeout: 20_000,
      sdp,
    });
    expect([socket.remoteAddress, socket.fallbackReason]).toEqual(['127.0.0.2', undefined]);
  }
});

test('localPort is what the server sees, and is kept from a second connection', async () => {
  const { port, sockets } = await serve(echo);
  const { server, port: localPort } = await listen(plain.createServer());
  server.close();
  const client = await connect(port, { localPort });
  await echoed(client, 'x');
  expect([client.localPort, [...sockets][0].remotePort]).toEqual([localPort, localPort]);

  // As on TCP, where both addresses and both ports would be the same.
  expect((await closed(net.connect({ host, port, localPort, sdp: shmOnly }))).code).toBe('EADDRNOTAVAIL');
});

test('the kernel lists a joined connection, as ss does', async () => {
  const { client, port } = await pair();
  const rows = await local.run([
    'ss',
    '-Htn',
    'state',
    'established',
    `sport = :${port} or dport = :${port}`,
  ]);
  const [server, own] = [port, client.localPort].map((each) => `${host}:${each}`);
  const ends = rows
    .trim()
    .split('\n')
    .map((row) => row.trim().split(/\s+/).slice(2));
  expect(ends.sort()).toEqual(
    [
      [server, own],
      [own, server],
    ].sort(),
  );
});
