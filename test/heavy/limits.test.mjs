// Programs with many peers, under the limits that TCP gets by with. The peers are small programs under the library.
import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { needsRootAnd, program, startEcho, underLibrary } from '../library/support.mjs';
import { drive, local, pattern, until } from '../support/index.mjs';

const joinsAtOnce = underLibrary({ SDP_TRANSPORTS: 'shm' });

async function startEchoes(count) {
  const ports = [];
  while (ports.length < count) ports.push((await startEcho(joinsAtOnce)).port);
  return ports;
}

async function visitAll({ connect, kept, pattern, patternChecker }, ports, size) {
  kept.sockets = [];
  for (const port of ports) {
    const socket = await connect({ host: '127.0.0.1', port });
    const check = patternChecker();
    socket.on('data', check).write(pattern(size));
    await new Promise((resolve) => socket.on('data', () => check.bytes === size && resolve()));
    kept.sockets.push(socket);
  }
  return kept.sockets.filter(({ transport }) => transport === 'shm').length;
}

test('a client of 500 servers lives in 4 GB of address space', async () => {
  const client = drive({ under: ['prlimit', '--as=4096000000'] });
  expect(await client.run(visitAll, await startEchoes(500), 200_000)).toBeGreaterThan(100);
});

test('a client of 500 servers keeps its 1,024 descriptors, to all but the last few', async () => {
  const client = drive({ under: ['prlimit', '--nofile=1024'] });
  const before = await client.run(({ held }) => held().descriptors);
  expect(await client.run(visitAll, await startEchoes(500), 20_000)).toBeGreaterThan(30);
  expect((await client.run(({ held }) => held().descriptors)) - before - 500).toBeLessThanOrEqual(1024 / 8);
  const opened = await client.run(async ({ require, sleep }) => {
    const fs = require('node:fs');
    const files = [];
    for (let refusals = 0; refusals < 100; ) {
      try {
        fs.readFileSync('/dev/null');
        files.push(fs.openSync('/dev/null'));
      } catch {
        refusals++;
        await sleep(10);
      }
    }
    return files.map((fd) => fs.closeSync(fd)).length;
  });
  expect(before + 500 + opened).toBeGreaterThan(1024 - 12);
});

test('a server of 40 clients lives in 2 GB of address space', async () => {
  const server = drive({ under: ['prlimit', '--as=2048000000'] });
  const port = await server.run(({ serve, kept }) => {
    kept.sockets = [];
    return serve((socket) => kept.sockets.push(socket.pipe(socket)));
  });
  const clients = Array.from({ length: 40 }, () => local.spawn([program('echo'), port, 500], underLibrary()));
  for (const client of clients) await client.printed(/finished/);
  expect(await server.run(({ kept }) => kept.sockets.map(({ transport }) => transport))).toEqual(
    Array(40).fill('shm'),
  );
});

/** Makes a cgroup of that size, and gives the command that runs another in it. */
function inCgroup(bytes) {
  const own = readFileSync('/proc/self/cgroup', 'utf8').match(/:memory:(.*)/)?.[1];
  // In version 2, a cgroup that has processes can't have limited children.
  const folder = `/sys/fs/cgroup${own ? `/memory${own}` : ''}/sdp-net-test-${process.pid}`;
  mkdirSync(folder);
  onTestFinished(async () => {
    await until(() => readFileSync(`${folder}/cgroup.procs`, 'utf8') === '');
    rmdirSync(folder);
  });
  writeFileSync(
    `${folder}/${existsSync(`${folder}/memory.max`) ? 'memory.max' : 'memory.limit_in_bytes'}`,
    `${bytes}`,
  );
  return ['sh', '-c', `echo $$ >${folder}/cgroup.procs && exec "$@"`, 'sh'];
}

test('a server streams to 80 clients in a cgroup of 64 MiB', async (context) => {
  needsRootAnd(context);
  const size = 40 * 4 * 65_521;
  const server = drive({ under: inCgroup(64 << 20) });
  const port = await server.run(({ serve, pattern }, size) => {
    const chunk = pattern(4 * 65_521);
    const write = (socket) =>
      socket.bytesWritten < size ? socket.write(chunk, () => write(socket)) : socket.end();
    return serve((socket) => write(socket.resume()));
  }, size);
  const clients = Array.from({ length: 80 }, () =>
    local.spawn(`curl -s --noproxy '*' --http0.9 http://127.0.0.1:${port} | cksum`, underLibrary()),
  );
  const expected = await local.run('cksum', { input: pattern(size) });
  for (const client of clients) expect((await client.exit()).stdout).toBe(expected);
  const { bytesSent } = await server.run(({ net }) => net.stats());
  expect(bytesSent).toBeGreaterThan(0);
  server.kill('SIGKILL');
});

test("Node joins under systemd's SystemCallFilter=~@resources, which kills", async (context) => {
  needsRootAnd(context, '/usr/bin/systemd-analyze');
  const unit = `${import.meta.dirname}/hardened.service`;
  const client = drive({ under: ['/usr/bin/python3', 'test/library/programs/as-unit.py', unit] });
  expect(await client.run(visitAll, await startEchoes(1), 20e6)).toBe(1);
});
