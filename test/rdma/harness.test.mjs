import fs from 'node:fs';
import { expect, nextPort, test } from '../support/guests/index.mjs';

/**
 * rping says nothing when it is ready, so the client waits for its listener. Its exit races with its own threads, so
 * only the pings that it has checked count, and not its status.
 */
async function rping(server, client, address, options) {
  const port = nextPort();
  const common = `-a ${address} -p ${port} -C 3 -V`;
  const listener = server.spawn(`rping -s ${common}`);
  await server.run(`until rdma resource show cm_id | grep -q 'LISTEN.*:${port} '; do sleep 0.1; done`);
  const pinger = client.spawn(`stdbuf -oL rping -c -v ${common}`, options);
  await pinger.printed(/ping data: rdma-ping-2/);
  expect(pinger.stdout.match(/ping data: rdma-ping-\d/g)).toHaveLength(3);
  for (const each of [pinger, listener]) each.kill('SIGKILL');
  await Promise.all([pinger.exit(), listener.exit()]);
}

test('rping crosses between the hosts, for an ordinary user too', async ({ a, b }) => {
  await rping(a, b, a.address, { user: true, memlock: 1 << 20 });
});

test('a capture holds the RDMA traffic of an IPv6 rping', async ({ a, b, network }) => {
  const capture = await network.capture();
  await rping(a, b, a.address6);
  const sources = await capture.tshark('-Y', 'infiniband', '-T', 'fields', '-e', 'ipv6.src');
  expect(new Set(sources.trim().split('\n'))).toEqual(new Set([a.address6, b.address6]));
});

test('the network can be changed, and is restored', async ({ a, b, network }) => {
  await network.endKeptProcesses();
  await Promise.all([a, b].map((host) => host.run('rdma link add rxe1 type rxe netdev eth1')));
  await a.run('tc qdisc add dev eth0 root netem loss 100% && ip link set eth0 down && rdma link delete rxe0');
  await rping(a, b, a.second.address);
  await network.restore();
  expect(await a.run('ls /sys/class/infiniband')).toBe('rxe0\n');
  await rping(a, b, a.address);
});

test('a command has input, environment, status and signals', async ({ a }) => {
  const child = a.spawn('cat; echo "$WORD" >&2; exit 3', { input: 'text\n{"n":1}\n', env: { WORD: 'é' } });
  expect(await child.exit()).toMatchObject({ status: 3, stderr: 'é\n', messages: [{ n: 1 }] });
  await expect(a.run('echo why; false')).rejects.toThrow(/status 1.*why/s);

  const sleeper = a.spawn(['sleep', 100]);
  sleeper.kill('SIGHUP');
  expect(await sleeper.exit()).toMatchObject({ status: null, signal: 'SIGHUP' });
});

test('a function exchanges messages, as an ordinary user with a memlock limit', async ({ b }) => {
  const child = b.node(
    async ({ send, receive }, factor) => {
      const { readFileSync } = await import('node:fs');
      send(readFileSync('/proc/self/limits', 'utf8').match(/locked memory +(\d+)/)[1]);
      return { product: (await receive()) * factor, root: process.getuid() === 0 };
    },
    { args: [6], user: true, memlock: 65536 },
  );
  expect(await child.next()).toBe('65536');
  child.send(7);
  expect(await child.result()).toEqual({ product: 42, root: false });
});

test('even a daemon is ended', async ({ a, network: _ }) => {
  const pid = Number(await a.run('setsid sleep 100 >/dev/null 2>&1 3>&- & echo $!'));
  await a.run(`test -e /proc/${pid}/fd/1`);
  await a.killAll();
  await a.run(`test ! -e /proc/${pid}/fd/1`);
});

test('the shared directory is always current', async ({ a, b, shared }) => {
  const file = `${shared}/note`;
  for (const text of ['one', 'another']) {
    fs.writeFileSync(file, text);
    expect(await a.run(['cat', file])).toBe(text);
  }
  await b.run(`printf back >${file}`);
  expect(fs.readFileSync(file, 'utf8')).toBe('back');
});
