// Each binary of the release tarball diverts real streams, run as nearly on its own machine as an x64 host with glibc
// allows. The other end is this process.
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { compilerFor, fromConda, TARGETS } from '../../scripts/targets.mjs';
import { install, installed, NO_COMPILER, remove, tarball } from '../install/consumer.mjs';
import { connect, local, pattern, readAll, readPattern, serve, writePattern } from '../support/index.mjs';

const [x64Glibc, x64Musl, arm64Glibc] = TARGETS;
let app;
let arm64;

beforeAll(async () => {
  app = await install(await tarball(), NO_COMPILER);
  arm64 = (await local.run(['test/release/fetch-arm64'])).trim();
});
afterAll(() => app && remove(app));

const emulated = (program) => ['qemu-aarch64', '-L', arm64, program];

const inNode = (target, node) => ({
  command: [...node, '--require', 'sdp-net/register', `${import.meta.dirname}/echo.cjs`],
  addon: installed(app, target.binary),
});

function withOldestGlibc() {
  const file = 'x86_64-conda-linux-gnu/sysroot/lib64/ld-2.28.so';
  const loader = fromConda('sysroot-x64', file, ['sysroot_linux-64=2.28']);
  const node = fromConda('node-22', 'bin/node', ['nodejs=22']);
  return inNode(x64Glibc, [loader, '--library-path', path.dirname(loader), node]);
}

/** A program that knows nothing of sdp-net, built for that machine. */
async function buildEcho(target) {
  const program = `${app}/echo-${target.name}`;
  await local.run([...compilerFor(target), '-dynamic', 'test/library/programs/echo.cc', '-o', program]);
  return program;
}

/** Neither Debian nor conda-forge has a Node for musl. This can't be done on arm64, where pthread types differ in size. */
async function withGlibcStandingIn() {
  const folder = fs.mkdtempSync(`${app}/lib-`);
  // Node has loaded all the rest, but glibc has these only in a static library.
  fs.writeFileSync(
    `${folder}/libc.cc`,
    `using Handler = void (*)();
    extern "C" int __cxa_atexit(Handler, void*, void*);
    extern "C" int __register_atfork(Handler, Handler, Handler, void*);
    extern "C" int atexit(Handler run) { return __cxa_atexit(run, nullptr, nullptr); }
    extern "C" int pthread_atfork(Handler a, Handler b, Handler c) { return __register_atfork(a, b, c, nullptr); }`,
  );
  await local.run([
    ...compilerFor(x64Musl),
    '-shared',
    '-nostdlib',
    `${folder}/libc.cc`,
    '-o',
    `${folder}/libc.so`,
  ]);
  return inNode(x64Musl, ['env', `LD_LIBRARY_PATH=${folder}`, 'LIBC=musl', process.execPath]);
}

/** How many segments with data each end of the TCP connection has sent, as the kernel tells. */
async function tcpDataSegments({ localPort, remotePort }) {
  const count = async (from, to) => {
    const text = await local.run(`ss -Htin state established sport = ${from} dport = ${to}`);
    expect(text).toContain(' segs_in:');
    return Number(/data_segs_out:(\d+)/.exec(text)?.[1] ?? 0);
  };
  return [await count(localPort, remotePort), await count(remotePort, localPort)];
}

async function expectEcho(socket) {
  const chunks = socket.iterator({ destroyOnReturn: false });
  // One short message at a time never overflows.
  for (let round = 0; round < 500; round++) {
    const message = pattern(500 + round, round);
    socket.write(message);
    let reply = Buffer.alloc(0);
    while (reply.length < message.length) reply = Buffer.concat([reply, (await chunks.next()).value]);
    expect(reply.equals(message)).toBe(true);
  }
  await chunks.return();
  expect(await tcpDataSegments(socket)).toEqual([0, 0]);

  const total = 16 << 20;
  const [received] = await Promise.all([
    readPattern(socket),
    writePattern(socket, total).then(() => socket.end()),
  ]);
  expect({ received, transport: socket.transport }).toEqual({ received: total, transport: 'shm' });
}

describe.for([
  ['x64-glibc in Node, with glibc 2.28', withOldestGlibc],
  ['arm64-glibc in Node, emulated', () => inNode(arm64Glibc, emulated(`${arm64}/usr/bin/node`))],
  ['x64-musl in Node, with glibc standing in', withGlibcStandingIn],
])('%s', ([, prepare]) => {
  let echo;
  beforeAll(async () => {
    echo = await prepare();
  });

  const sdp = { fallbackDelay: 60_000 };
  const start = (...args) =>
    local.spawn([...echo.command, ...args], { cwd: app, env: { SDP_FALLBACK_DELAY: '60000' } });
  const expectJoined = async (child) =>
    expect(await child.next()).toEqual({ transport: 'shm', addon: echo.addon });

  test('accepts a stream, whose bytes stay off TCP', async () => {
    const child = start('accept');
    const socket = await connect((await child.next()).port);
    await expectJoined(child);
    await expectEcho(socket);
    await child.result();
  });

  test('connects a stream, whose bytes stay off TCP', async () => {
    const { server, port } = await serve(undefined, { sdp });
    const child = start('connect', String(port));
    const [[socket]] = await Promise.all([once(server, 'connection'), expectJoined(child)]);
    await expectEcho(socket);
    await child.result();
  });

  test('returns a stream to TCP for a child, with its unread bytes', async () => {
    const child = start('hand-over');
    const socket = await connect((await child.next()).port, { sdp: { ...sdp, transports: ['shm', 'tcp'] } });
    await expectJoined(child);
    await new Promise((resolve) => socket.write(pattern(1000), resolve));
    expect(await tcpDataSegments(socket)).toEqual([0, 0]);

    child.end();
    expect(await once(socket, 'transportchange')).toMatchObject([{ from: 'shm', to: 'tcp' }]);
    socket.end(pattern(1000, 1000));
    expect(await readAll(socket)).toEqual(pattern(2000));
    await child.result();
  });
});

test.for(TARGETS)("$name's library joins its programs to each other", async (target) => {
  const program = await buildEcho(target);
  const preload = `LD_PRELOAD=${installed(app, target.library)}`;
  const command =
    target.arch === 'arm64'
      ? ['qemu-aarch64', '-L', arm64, '-E', preload, program]
      : ['env', preload, program];
  const server = local.spawn([...command, 'serve']);
  const client = local.spawn([...command, await server.next(), 20_000], { input: '' });
  for (const end of [client, server]) {
    expect(await end.next()).toEqual({ received: 20e6, byKernel: expect.toSatisfy((bytes) => bytes < 10e6) });
  }
});
