// Containers: each has its own network, mount, pid and user namespaces, and the shared folder at a path of its own.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { beforeEach, expect, test } from 'vitest';
import { cli, scratch } from '../cli/cli.mjs';
import { local, needs, until } from '../support/index.mjs';
import { startClient, startCluster } from '../support/scenarios/cluster.mjs';

const [SERVER, CLIENT, SERVER6, CLIENT6] = ['192.0.2.1', '192.0.2.2', '2001:db8::1', '2001:db8::2'];
const port = 8080;

beforeEach((context) => needs(context, process.geteuid() === 0, 'needs root, to join network namespaces'));

async function newNetwork() {
  const holder = local.spawn(['unshare', '--net', 'sh', '-c', 'ip link set lo up && echo up && exec cat']);
  await holder.printed(/up/);
  const enter = ['nsenter', `--net=/proc/${holder.pid}/ns/net`];
  return { pid: holder.pid, enter, run: (command) => local.run(command, { under: enter }) };
}

/** Two hosts on one cable, whose `node()` starts a container. `uid` is what its user is called inside. */
async function containers() {
  const top = scratch();
  const volume = `${top}/volume`;
  mkdirSync(volume);
  const [a, b] = await Promise.all([newNetwork(), newNetwork()]);
  await a.run(`ip link add eth0 type veth peer name eth0 netns ${b.pid}`);
  const hostOn = async (network, ip, ip6, mountPoint, uid) => {
    await network.run(
      `ip addr add ${ip}/24 dev eth0 && ip addr add ${ip6}/64 dev eth0 nodad && ip link set eth0 up`,
    );
    mkdirSync(mountPoint);
    const isolate = ['unshare', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
    const mount = ['sh', '-c', `mount --bind ${volume} ${mountPoint} && exec "$@"`, 'sh'];
    const under = [...network.enter, ...isolate, ...mount, 'unshare', `--map-user=${uid}`];
    const env = { SDP_DIRECTORY: mountPoint, SDP_FALLBACK_DELAY: '20000', SDP_STAT_DIR: 'off' };
    return {
      ...network,
      node: (code, options) => local.node(code, { under, ...options, env: { ...env, ...options?.env } }),
    };
  };
  return {
    volume,
    a: await hostOn(a, SERVER, SERVER6, `${top}/a`, 0),
    // Its path is too long for the address of a Unix socket.
    b: await hostOn(b, CLIENT, CLIENT6, `${top}/${'b'.repeat(120)}`, 1000),
  };
}

async function serve(host, where = { port }, { env, uid } = {}) {
  const main = async ({ net, send, receive }, where, uid) => {
    const report = (socket) =>
      socket.end(JSON.stringify([socket.localAddress, socket.remoteAddress, socket.remotePort]));
    const server = net.createServer(report);
    if (uid) process.setuid(uid);
    server.listen(where, () => send(server.transports));
    await receive();
    server.close();
  };
  const server = host.node(main, { args: [where, uid], env });
  return Object.assign(server, { transports: await server.next() });
}

/** For each of `targets`: the transport and reason, or the error; and the addresses that each end saw. */
function ask(host, targets, env) {
  const main = async ({ net, require }, targets) => {
    const askOne = async (options) => {
      const socket = net.connect(options);
      await require('node:events').once(socket, 'connect');
      const { transport, fallbackReason, localAddress, localPort, remoteAddress } = socket;
      const [serverOwn, serverPeer, peerPort] = JSON.parse(await socket.toArray());
      const addresses = [localAddress, remoteAddress, serverOwn, serverPeer, peerPort === localPort];
      return { outcome: fallbackReason?.code ?? transport, advice: fallbackReason?.message, addresses };
    };
    return Promise.all(targets.map((options) => askOne(options).catch(({ code }) => ({ outcome: code }))));
  };
  const args = [
    targets.map((target) => ({ port, ...(typeof target === 'string' ? { host: target } : target) })),
  ];
  return host.node(main, { args, env }).result();
}

const outcomes = async (...args) => (await ask(...args)).map(({ outcome }) => outcome);

test('a wildcard listener is found at each address, and both ends see what TCP shows', async () => {
  const { a, b, volume } = await containers();
  const server = await serve(a);
  await a.run('ip addr add 192.0.2.11/24 dev eth0');
  await b.run('ip addr add 192.0.2.12/24 dev eth0');
  await until(() => readdirSync(volume).includes(`sdp-net-2-192.0.2.11:${port}`));
  const targets = [SERVER, SERVER6, '192.0.2.11', { host: SERVER, localAddress: '192.0.2.12' }];
  const overTcp = await ask(b, targets, { SDP_TRANSPORTS: 'tcp' });
  expect(overTcp.map(({ outcome }) => outcome)).toEqual(Array(4).fill('tcp'));
  expect(await ask(b, targets)).toEqual(overTcp.map(({ addresses }) => ({ outcome: 'shm', addresses })));

  const [without] = await ask(b, [SERVER], { SDP_DIRECTORY: '' });
  expect(without.advice).toContain('give both ends one `directory`');
  server.send();
  await server.result();
  expect(readdirSync(volume)).toEqual([]);
});

test('loopback is never reached from elsewhere, and an address that NAT rewrites stays on TCP', async () => {
  const { a, b } = await containers();
  await Promise.all([serve(a), serve(a, { host: '127.0.0.1', port: 8081 })]);
  await b.run(
    `nft 'add table ip t; add chain ip t c { type nat hook output priority -100; }; add rule ip t c ip daddr 192.0.2.99 dnat to ${SERVER}'`,
  );
  const targets = [
    '127.0.0.1',
    { host: '127.0.0.1', port: 8081 },
    { host: SERVER, port: 8081 },
    '192.0.2.99',
  ];
  expect(await outcomes(b, targets)).toEqual([...Array(3).fill('ECONNREFUSED'), 'SDP_NOT_IN_DIRECTORY']);
});

test('what a killed server leaves neither holds up a client nor blocks a restart', async () => {
  const { a, b, volume } = await containers();
  const first = await serve(a);
  const files = readdirSync(volume).length;
  first.kill('SIGKILL');
  await first.exit();
  expect(readdirSync(volume)).toHaveLength(files);
  // The attempt may take 20 s, so waiting would give SDP_TIMEOUT.
  await serve(a, { port }, { env: { SDP_TRANSPORTS: 'tcp' } }).then(async (plain) => {
    expect(await outcomes(b, [SERVER])).toEqual(['SDP_NOT_IN_DIRECTORY']);
    plain.send();
    await plain.result();
  });
  await serve(a);
  expect(await outcomes(b, [SERVER])).toEqual(['shm']);
  expect(readdirSync(volume)).toHaveLength(files);
});

test('a directory that a client cannot use gives SDP_BAD_DIRECTORY', async () => {
  const { a, b } = await containers();
  await serve(a);
  expect(await outcomes(b, [SERVER], { SDP_DIRECTORY: '/dev/null/none' })).toEqual(['SDP_BAD_DIRECTORY']);
});

test("a killed client's offer is swept away by the next server, and other files are not", async () => {
  const { a, b, volume } = await containers();
  const offers = () => readdirSync(volume).filter((name) => name.startsWith('sdp-net-2-meet-'));
  await serve(a);
  await a.run(`nft 'add table ip t; add chain ip t c { type filter hook input priority 0; policy drop; }'`);
  const client = b.node(({ net }, ...target) => void net.connect(...target), { args: [port, SERVER] });
  await until(() => offers().length === 1);
  client.kill('SIGKILL');
  await client.exit();
  writeFileSync(`${volume}/sdp-net-2-notes`, '');
  await serve(a, { port: port + 1 });
  expect(offers()).toEqual([]);
  expect(readdirSync(volume)).toContain('sdp-net-2-notes');
});

test('users are told apart by who they are on the host, whatever a namespace calls them', async () => {
  const { a, b, volume } = await containers();
  await local.run(['chmod', '777', volume, `${volume}/..`]);
  // To the host, the client is root. In its own namespace it is 1000, and so is this server on the host.
  const onHost = { node: (code, options) => local.node(code, { ...options, under: a.enter }) };
  await serve(onHost, { port }, { uid: 1000, env: { SDP_DIRECTORY: volume, SDP_ALLOW_USERS: '0' } });
  expect(await outcomes(b, [SERVER], { SDP_ALLOW_USERS: '1000,65534' })).toEqual(['SDP_OTHER_USER']);
});

test('a cluster is found too, and outlives its first worker', async () => {
  const { a, b } = await containers();
  const { run } = await startCluster(a, { workers: 1, listen: { port } });
  await Promise.all([run('fork'), run('fork')]);
  const options = { host: SERVER, port, sdp: { transports: ['shm'] } };
  await startClient(b, options).meet(['shm 1', 'shm 2', 'shm 3']);
  await run('kill', 1);
  expect(Object.keys(await startClient(b, options).ask(10)).sort()).toEqual(['shm 2', 'shm 3']);
});

test('survey finds a hop between two containers, and asks for a shared folder', async () => {
  const { a, b } = await containers();
  const env = { SDP_DISABLE: '1' };
  const server = a.node(
    async ({ net, send, receive }, port) => {
      net.createServer((socket) => socket.pipe(socket)).listen(port, () => send('listening'));
      await receive();
    },
    { args: [port], env },
  );
  await server.next();
  const talk = ({ net, send }, port, host) => {
    const socket = net.connect(port, host, () => send(socket.transport));
    setInterval(() => socket.resume().write('x'), 5);
    return new Promise(() => {});
  };
  expect(await b.node(talk, { args: [port, SERVER], env }).next()).toBe('tcp');
  const [{ hops }] = (await cli(['survey', '--time', '0.5', '--json'])).messages;
  const sharing = { SDP_DIRECTORY: '/run/sdp' };
  expect(hops.filter((hop) => hop.server.address === SERVER)).toMatchObject([
    { client: { address: CLIENT }, transport: 'shm', settings: { client: sharing, server: sharing } },
  ]);
});
