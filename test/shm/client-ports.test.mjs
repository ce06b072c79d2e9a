// Servers tell their clients apart by address and port, whatever the transport.
import { once } from 'node:events';
import plain from 'node:net';
import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import {
  closed,
  connect,
  drive,
  echo,
  echoProcess,
  host,
  listen,
  patient,
  serve,
  shmOnly,
  until,
} from './common.mjs';
import { driveInOwnNetwork } from './own-network.mjs';

/** Resolves to the code with which a plain server fails to take the port, if it does. */
async function tryToTake(port, address = host) {
  const server = plain.createServer().listen(port, address);
  return once(server, 'listening').then(
    () => void server.close(),
    (error) => error.code,
  );
}

async function unusedPort() {
  const { server, port } = await listen(plain.createServer(), { host: '::' });
  await once(server.close(), 'close');
  return port;
}

describe.each([host, '::1'])('on %s', (host) => {
  test("a client's port is taken from TCP, until a while after it has closed", async () => {
    const { port, sockets } = await serve(echo, {}, { host });
    const client = await connect(port, { host });
    const { localPort } = client;
    await until(() => sockets.size === 1);
    expect([...sockets][0].remotePort).toBe(localPort);
    expect(await tryToTake(localPort, host)).toBe('EADDRINUSE');
    expect((await closed(plain.connect({ host, port: localPort }))).code).toBe('ECONNREFUSED');
    await closed(client.resume().end());
    await until(async () => !(await tryToTake(localPort, host)));
  });

  test.each([
    ['shm', 'tcp'],
    ['tcp', 'shm'],
  ])('a localPort in use on %s is refused on %s, but only to the same server', async (first, second) => {
    const [one, other] = [await serve(echo, {}, { host }), await serve(echo, {}, { host })];
    const localPort = await unusedPort();
    const on = (transport) => ({ host, localPort, sdp: { transports: [transport] } });
    await connect(one.port, on(first), first);
    expect((await closed(net.connect({ port: one.port, ...on(second) }))).code).toBe('EADDRNOTAVAIL');
    expect((await connect(other.port, on(second), second)).localPort).toBe(localPort);
    await until(() => other.sockets.size === 1);
    expect([...one.sockets].map(({ transport }) => transport)).toEqual([first]);
  });
});

test('an attempt with a localPort that the server turns down goes on over TCP', async () => {
  const { port } = await echoProcess({ env: { SDP_MEMORY_LIMIT: '1' } });
  const localPort = await unusedPort();
  expect((await connect(port, { localPort, sdp: patient }, 'tcp')).localPort).toBe(localPort);
});

test('connections that come and go reuse a bounded number of ports, never one just closed', async () => {
  const { port } = await echoProcess();
  const client = drive({ under: ['prlimit', '--nofile=640'] });
  const { ports, kept } = await client.run(
    async ({ connect, closed, held }, options) => {
      const ports = [];
      const visit = async () => {
        const socket = await connect(options);
        ports.push(socket.localPort);
        await closed(socket.resume().end());
      };
      await visit();
      const before = held().descriptors;
      while (ports.length < 200) await visit();
      return { ports, kept: held().descriptors - before };
    },
    { host, port, sdp: shmOnly },
  );
  expect(kept).toBeLessThanOrEqual(40);
  expect(ports.filter((port, i) => port === ports[i + 1] || port === ports[i + 2])).toEqual([]);
});

test('a dial that finds no listener reserves nothing', async () => {
  const { port } = await listen(plain.createServer((socket) => socket.end()));
  const kept = await drive().run(
    async ({ net, closed, held }, options) => {
      await closed(net.connect(options));
      const before = held().descriptors;
      for (let i = 0; i < 20; i++) await closed(net.connect(options));
      return held().descriptors - before;
    },
    { host, port, sdp: shmOnly },
  );
  expect(kept).toBe(0);
});

test('the server reserves a port for a client that names none, as one without descriptors does', async () => {
  const { port, sockets } = await serve(echo);
  const localPort = await drive({ under: ['prlimit', '--nofile=128'] }).run(
    async ({ connect, kept, require }, options) => {
      kept.first = await connect(options);
      const fs = require('node:fs');
      const taken = [];
      try {
        for (let i = 0; i < 128; i++) taken.push(fs.openSync('/dev/null'));
      } catch {}
      kept.second = await connect(options);
      for (const fd of taken) fs.closeSync(fd);
      return kept.second.localPort;
    },
    { host, port, sdp: shmOnly },
  );
  await until(() => sockets.size === 2);
  expect([...sockets][1].remotePort).toBe(localPort);
  expect(await tryToTake(localPort)).toBe('EADDRINUSE');
});

describe('with few ephemeral ports', () => {
  /** Opens each `[server, transport, count]` in turn, and resolves to the client ports that each server saw. */
  async function portsSeen(context, range, plan) {
    return driveInOwnNetwork(context).run(
      async ({ serve, connect, until, require }, host, range, plan) => {
        require('node:child_process').execFileSync('ip', ['link', 'set', 'lo', 'up']);
        require('node:fs').writeFileSync('/proc/sys/net/ipv4/ip_local_port_range', range);
        const seen = [[], []];
        for (const [i, ports] of seen.entries()) {
          await serve((socket) => ports.push(socket.remotePort), {}, { host, port: 80 + i });
        }
        const own = [[], []];
        for (const [i, transport, count] of plan) {
          for (let n = 0; n < count; n++) {
            own[i].push((await connect({ host, port: 80 + i, sdp: { transports: [transport] } })).localPort);
          }
        }
        await until(() => seen.flat().length === own.flat().length);
        return { seen, own };
      },
      host,
      range,
      plan,
    );
  }

  test('shm leaves half of them to TCP, and goes on outside the range', async (context) => {
    const { seen, own } = await portsSeen(context, '40000 40039', [
      [0, 'tcp', 5],
      [0, 'shm', 100],
      [0, 'tcp', 15],
    ]);
    expect(seen).toEqual(own);
    expect(new Set(seen[0]).size).toBe(120);
  });

  test('connections to different servers share them, as on TCP', async (context) => {
    const { seen, own } = await portsSeen(context, '40000 40039', [
      [0, 'shm', 20],
      [1, 'shm', 20],
    ]);
    expect(seen).toEqual(own);
    expect(new Set(seen[0]).size).toBe(20);
    expect(seen[1].sort()).toEqual(seen[0].sort());
  });
});
