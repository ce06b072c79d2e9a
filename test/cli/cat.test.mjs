import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import nodeNet from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { closed, connect, listen, local, owned, pattern, readAll, serve } from '../support/index.mjs';
import { BIN, cli, portOf, scratch, start } from './cli.mjs';

const HALF_OPEN = { allowHalfOpen: true };
const DATA = pattern(3_000_000);

/** Answers only once the request has ended, so the half close has to get through. */
const reverse = async (socket) => socket.end((await readAll(socket)).reverse());

test('carries binary data each way, with a half close', async () => {
  const { port } = await serve(reverse, HALF_OPEN);
  const cwd = scratch();
  writeFileSync(`${cwd}/in`, DATA);
  const shell = local.spawn(`"${process.execPath}" "${BIN}" cat -t shm 127.0.0.1:${port} <in | cat >out`, {
    cwd,
  });
  expect((await shell.exit()).stderr).toBe(`sdp-net: connected to 127.0.0.1:${port} over shm\n`);
  expect(readFileSync(`${cwd}/out`).reverse().equals(DATA)).toBe(true);
});

test("--listen serves one client, and goes on sending after that one's end", async () => {
  const cat = start(['cat', '--listen', '127.0.0.1:0'], { env: { SDP_FALLBACK_DELAY: '20000' } });
  const socket = await connect(await portOf(cat), HALF_OPEN);
  socket.end('question');
  await cat.printed(/question/);
  cat.end('answer');
  expect(String(await readAll(socket))).toBe('answer');
  expect(await cat.exit()).toMatchObject({
    status: 0,
    stdout: 'question',
    stderr: expect.stringContaining('over shm'),
  });
});

test("the peer's end closes standard output while input is still open", async () => {
  const { port } = await serve((socket) => socket.on('error', () => {}).end('all'), HALF_OPEN);
  const cat = spawn(process.execPath, [BIN, 'cat', `127.0.0.1:${port}`]);
  onTestFinished(() => void cat.kill());
  expect(String(await readAll(cat.stdout))).toBe('all');
  cat.stdin.end();
  expect(await once(cat, 'exit')).toEqual([0, null]);
});

test('a reset or a refusal is a failure, though input is still open', async () => {
  const { port, server } = await serve((socket) => socket.once('data', () => socket.resetAndDestroy()));
  const cat = start(['cat', '-t', 'shm', `127.0.0.1:${port}`]);
  cat.write('x');
  expect(await cat.exit()).toMatchObject({ status: 1, stderr: expect.stringContaining('ECONNRESET') });
  server.close();
  expect(await cli(['cat', `127.0.0.1:${port}`])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('ECONNREFUSED'),
  });
});

test('two relays take TCP clients across SDP to a TCP service', async () => {
  const service = await listen(nodeNet.createServer(HALF_OPEN, reverse));
  const far = start(['cat', '-l', '127.0.0.1:0', '-t', 'shm', '--to', `127.0.0.1:${service.port}`]);
  const near = start([
    'cat',
    '-l',
    '127.0.0.1:0',
    '--to',
    `127.0.0.1:${await portOf(far)}`,
    '--to-transports',
    'shm',
  ]);
  const port = await portOf(near);
  const ask = async (request) => {
    const reply = await readAll(owned(nodeNet.connect(port, '127.0.0.1')).end(request));
    return reply.reverse().equals(request);
  };
  expect(await Promise.all([DATA, DATA.subarray(7), Buffer.alloc(0)].map(ask))).toEqual([true, true, true]);
  await near.printed(/over tcp .* to \S+ over shm/);
  await far.printed(/over shm to \S+ over tcp/);
});

test('a relay passes on a reset each way, and outlives its service', async () => {
  const { server, port: to } = await listen(nodeNet.createServer((socket) => socket.write('hello')));
  const relay = start(['cat', '-l', '127.0.0.1:0', '--to', `127.0.0.1:${to}`]);
  const port = await portOf(relay);
  for (const side of [0, 1]) {
    const [[peer], client] = await Promise.all([once(server, 'connection'), connect(port)]);
    await once(client, 'data');
    const ends = [client, peer.resume()];
    ends[side].resetAndDestroy();
    expect(await closed(ends[1 - side])).toMatchObject({ code: 'ECONNRESET' });
  }
  server.close();
  for (const _ of [1, 2]) {
    const client = owned(nodeNet.connect(port, '127.0.0.1')).resume();
    expect(await closed(client)).toMatchObject({ code: 'ECONNRESET' });
  }
  await relay.printed(/ECONNREFUSED.*ECONNREFUSED/s);
});
