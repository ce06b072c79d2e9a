import { once } from 'node:events';
import fs from 'node:fs';
import nodeNet from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { drive, local, needs, owned, until } from '../support/index.mjs';
import { cli, scratch, start } from './cli.mjs';

const NOBODY = 65534;

function isolated() {
  const directory = `${scratch()}/stat`;
  const env = { SDP_STAT_DIR: directory, SDP_FALLBACK_DELAY: '20000' };
  // Other tests' programs under the library are listed whatever the folder.
  const stat = (...args) => cli(['stat', '--timeout', '20', '--program', 'call.cjs', ...args], { env });
  return { directory, env, stat, files: () => fs.readdirSync(directory) };
}

/** A process with a listener and `count` shm connections to it. */
async function watched(env, count = 1) {
  const child = drive({ env });
  child.port = await child.run(async ({ serve, connect, kept, net, until }, count) => {
    const port = await serve(undefined, {}, { host: '127.0.0.1', port: 0 });
    const options = { host: '127.0.0.1', port, sdp: { transports: ['shm'] } };
    kept.clients = await Promise.all(Array.from({ length: count }, () => connect(options)));
    await until(() => net.connections().length === 2 * count);
    return port;
  }, count);
  return child;
}

test('shows listeners, connections, queues and reasons', async () => {
  const { env, stat } = isolated();
  expect(await stat()).toMatchObject({ status: 0, stdout: expect.stringMatching(/^No /) });
  const child = await watched(env);
  await once(owned(nodeNet.connect(child.port, '127.0.0.1')), 'connect');
  await child.run(async ({ kept, net, until }) => {
    kept.clients[0].end('12345');
    await until(
      () => net.connections().length === 3 && net.connections().some((each) => each.readableLength),
    );
  });

  const { status, stdout } = await stat();
  const at = `127.0.0.1:${child.port}`;
  expect(status).toBe(0);
  expect(stdout).toMatch(new RegExp(`^${child.pid} +call.cjs +shm,(rdma,)?tcp +listening +${at}$`, 'm'));
  expect(stdout).toMatch(new RegExp(`shm +receivedEnd +${at} +\\S+ +5 +0 +\\d+/\\d+ +2K/2K$`, 'm'));
  expect(stdout).toMatch(new RegExp(`shm +sentEnd +\\S+ +${at} +0 +0 `));
  expect(stdout).toMatch(/tcp +established .* SDP_CLIENT_USED_TCP\n\nSDP_CLIENT_USED_TCP: The client/);
  const [[report]] = (await stat('--json', child.pid)).messages;
  expect(report.connections).toEqual(await child.run(({ net }) => net.connections()));
  expect(await stat('1')).toMatchObject({ status: 1, stderr: expect.stringContaining('process 1 is not') });
});

test('filters by port, program and transport', async () => {
  const { env, stat } = isolated();
  const [first, second] = await Promise.all([watched(env, 2), watched(env, 1)]);
  await once(owned(nodeNet.connect(first.port, '127.0.0.1')), 'connect');
  await first.run(({ net, until }) => until(() => net.connections().length === 5));
  const seen = async (...args) =>
    (await stat('--json', ...args)).messages[0].map(({ pid, connections }) => [pid, connections.length]);
  expect(await seen('--port', second.port)).toEqual([[second.pid, 2]]);
  expect(await seen('--port', first.port, '--transport', 'shm')).toEqual([[first.pid, 4]]);
  expect(await seen('--program', 'nothing')).toEqual([]);
  const [totals] = (await stat('--json', '--totals', '-t', 'tcp')).messages;
  expect(totals.transports).toEqual({ tcp: expect.objectContaining({ open: 1 }) });
  expect((await stat('--port', '1')).stdout).toBe('No listener or connection fits.\n');
});

test('still shows a process, and its workers, once its folder has been removed', async () => {
  const { env, directory, stat } = isolated();
  const child = await watched(env);
  await child.run(async ({ require, kept, once }, port) => {
    const source = `require('sdp-net').connect(${port}, '127.0.0.1', () => require('worker_threads').parentPort.postMessage(0))`;
    kept.worker = new (require('node:worker_threads').Worker)(source, { eval: true });
    await once(kept.worker, 'message');
  }, child.port);
  await child.run(({ net, until }) => until(() => net.connections().length === 3));
  const ask = async (...args) =>
    (await stat('--json', '--program', '', '--port', child.port, ...args)).messages[0];
  const before = await ask();
  fs.rmSync(directory, { recursive: true });
  expect(before.map(({ thread, connections }) => [thread, connections.length])).toEqual([
    [0, 3],
    [1, 1],
  ]);
  expect([await ask(), await ask(child.pid)]).toEqual([before, before]);
});

test("root sees another user's process, with a network and mounts of its own", async (context) => {
  needs(context, process.getuid() === 0, 'only root can start a process of another user');
  const hidden = scratch();
  const isolate = `ip link set lo up && mount -t tmpfs none ${hidden} && exec "$@"`;
  const child = drive({
    under: ['unshare', '--net', '--mount', 'sh', '-c', isolate, 'sh'],
    env: { SDP_STAT_DIR: `${hidden}/stat` },
  });
  const port = await child.run(async ({ serve, connect, kept }, uid) => {
    process.setuid(uid);
    const port = await serve();
    kept.socket = await connect({ host: '127.0.0.1', port });
    return port;
  }, NOBODY);
  const { messages } = await cli(['stat', '--json', '--port', port]);
  expect(messages[0].find(({ pid }) => pid === child.pid)).toMatchObject({
    listeners: [{ port }],
    connections: [{}, {}],
  });
});

test('shows more connections than a socket buffer holds', async () => {
  const { env, stat } = isolated();
  await watched(env, 500);
  expect((await stat('--json')).messages[0][0].connections).toHaveLength(1000);
});

test('--watch follows a listener until it closes', async () => {
  const { env } = isolated();
  const child = await watched(env, 0);
  const watch = start(['stat', '--watch', '--json', '--interval', '0.05', '--timeout', '20', child.pid], {
    env,
  });
  expect(await watch.next()).toMatchObject([{ listeners: [{ port: child.port }] }]);
  await child.run(({ kept }) => void kept.server.close());
  await until(async () => (await watch.next())[0].listeners.length === 0);
});

test('covers a worker thread, for as long as it lives', async () => {
  const { env, stat, files } = isolated();
  const child = drive({ env });
  await child.run(async ({ require, kept, once }) => {
    const source = `require('sdp-net').createServer().listen(0, '127.0.0.1', () => require('worker_threads').parentPort.postMessage(0))`;
    kept.worker = new (require('node:worker_threads').Worker)(source, { eval: true });
    await once(kept.worker, 'message');
  });
  expect((await stat('--program', '', child.pid)).stdout).toMatch(
    new RegExp(`^${child.pid}/1 .* listening`, 'm'),
  );
  await child.run(({ kept }) => kept.worker.terminate());
  expect(files()).toEqual([]);
});

test('totals count a connection once, however many threads its process has', async () => {
  const { env, stat } = isolated();
  const child = await watched(env, 3);
  await child.run(async ({ require, kept, once }, port) => {
    const source = `require('sdp-net').connect(${port}, '127.0.0.1', () => require('worker_threads').parentPort.postMessage(0))`;
    kept.workers = [1, 2].map(() => new (require('node:worker_threads').Worker)(source, { eval: true }));
    await Promise.all(kept.workers.map((worker) => once(worker, 'message')));
  }, child.port);
  await child.run(({ net, until }) => until(() => net.stats().established.shm === 10));
  const [totals] = (await stat('--json', '--totals', '--program', '', child.pid)).messages;
  expect(totals).toMatchObject({ processes: 1, transports: { shm: { open: 10, connections: 10 } } });
});

test("totals count a process's moves once, though each of its threads reports them", async () => {
  const { directory, stat } = isolated();
  fs.mkdirSync(directory, { mode: 0o700 });
  const totals = { movesToRdma: 1, movesToTcp: 2, resumeTimeouts: 3 };
  for (const thread of ['1-0', '1-1', '2-0']) {
    const server = nodeNet.createServer((socket) => socket.end(JSON.stringify({ program: 'mock', totals })));
    onTestFinished(() => void server.close());
    await once(server.listen(`${directory}/1-${thread}.sock`), 'listening');
  }
  const { messages } = await stat('--json', '--totals', '--program', 'mock');
  expect(messages).toMatchObject([{ processes: 2, movesToRdma: 2, movesToTcp: 4, resumeTimeouts: 6 }]);
});

test('starts nothing before the first connection or listener, or when off', async () => {
  const { env, directory } = isolated();
  await drive({ env }).run(({ net }) => void net.createServer());
  expect(fs.existsSync(directory)).toBe(false);
  const child = await watched({ SDP_STAT_DIR: 'off' });
  expect(fs.readFileSync('/proc/net/unix', 'utf8')).not.toContain(`-${child.pid}-0.sock`);
});

test('a stopped process is named, and holds up no other', async () => {
  const { env, stat } = isolated();
  const [stopped, running] = await Promise.all([watched(env), watched(env)]);
  await stopped.freeze();
  const { status, stdout, stderr } = await stat('--timeout', '2');
  expect([status, stderr]).toEqual([1, expect.stringContaining(`process ${stopped.pid}: no answer`)]);
  expect(stdout).toContain(`:${running.port}`);
  stopped.thaw();
  expect(await stat()).toMatchObject({ status: 0, stdout: expect.stringContaining(`:${stopped.port}`) });
});

test('a reader that stalls keeps no process alive', async () => {
  const { env, directory, files } = isolated();
  const child = await watched(env, 500);
  const reader = owned(nodeNet.connect(`${directory}/${files()[0]}`));
  await once(reader, 'readable');
  const holding = await child.run(async ({ sleep }) => {
    await sleep(200);
    return process.getActiveResourcesInfo();
  });
  await once(reader.resume(), 'end');
  const idle = await child.run(({ sleep }) => sleep(0).then(() => process.getActiveResourcesInfo()));
  expect(reader.bytesRead).toBeGreaterThan(500_000);
  expect(holding).toEqual(idle);
});

test.for(['server.close()', 'process.exit()', 'throw 0'])(
  '%s ends a process, and leaves nothing',
  async (ending) => {
    const { env, files } = isolated();
    const program = `const server = require('sdp-net').createServer().listen(0, '127.0.0.1', () => { ${ending} })`;
    await local.spawn([process.execPath, '-e', program], { env }).exit();
    expect(files()).toEqual([]);
  },
);

test('signals kill as ever, and the next start or stat clears what they leave', async () => {
  const { env, stat, files } = isolated();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGKILL']) {
    const child = await watched(env, 0);
    child.kill(signal);
    expect(await child.exit()).toMatchObject({ signal });
    expect(files()).toEqual([expect.stringContaining(`-${child.pid}-`)]);
  }
  expect(await stat('--json')).toMatchObject({ status: 0, messages: [[]] });
  expect(files()).toEqual([]);
});

test('another user can neither list nor ask', async (context) => {
  needs(context, process.getuid() === 0, 'only root can start a process of another user');
  const { env, directory, files } = isolated();
  fs.chmodSync(`${directory.replace(/\/stat$/, '')}`, 0o755);
  await watched(env);
  // It changes user itself, since Node may lie where only root can run it.
  const program = `process.setgid(${NOBODY}); process.setuid(${NOBODY});
    require('net').connect('${directory}/${files()[0]}').on('error', (error) => console.log(error.code));
    require('fs').readdir('${directory}', (error) => console.log(error.code))`;
  expect(await local.run([process.execPath, '-e', program], { cwd: '/' })).toBe('EACCES\nEACCES\n');
});

test.for([
  ['open to others', (directory) => fs.mkdirSync(directory) ?? fs.chmodSync(directory, 0o755)],
  ['a link', (directory) => fs.symlinkSync(scratch(), directory)],
])('a directory that is %s goes unused', async ([, make]) => {
  const { env, directory, stat, files } = isolated();
  make(directory);
  await watched(env);
  expect(files()).toEqual([]);
  expect(await stat()).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('not a directory private'),
  });
});

test('what a process sends stays text', async () => {
  const { directory, stat } = isolated();
  fs.mkdirSync(directory, { mode: 0o700 });
  const nasty = '\x1b[2J\x9b\u202e\n';
  const odd = { toString: 1 };
  const lines = [
    null,
    { listener: { address: odd, port: odd, transports: 7 } },
    {
      connection: {
        transport: nasty,
        localAddress: nasty,
        sdp: { sendSize: odd },
        fallbackReason: { code: nasty, message: nasty },
      },
    },
    { connection: { fallbackReason: [null] } },
    { program: nasty },
  ];
  const answers = [lines.map((line) => JSON.stringify(line)).join('\n'), `{${nasty}`, '{"listener":{}}'];
  for (const [index, answer] of answers.entries()) {
    const server = nodeNet.createServer((socket) => socket.end(answer));
    onTestFinished(() => void server.close());
    await once(server.listen(`${directory}/1-${index + 1}-0.sock`), 'listening');
  }
  const [table, json] = [await stat('--program', '[2J'), await stat('--json', '--program', '[2J')];
  expect(table.stdout).toContain('\\u{1b}[2J');
  expect(table.stderr).toBe(
    'sdp-net: process 2: its answer is unreadable\nsdp-net: process 3: its answer was cut short\n',
  );
  expect(json.messages[0][0].program).toBe(nasty);
  expect((table.stdout + json.stdout).replaceAll('\n', '')).not.toMatch(/\p{C}/u);
});
