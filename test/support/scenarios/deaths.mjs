// A peer that dies or freezes. Each scenario takes `{ transport, a, b }`: the server's host and the client's.
import { expect } from 'vitest';
import { connectedEnds, ends } from './ends.mjs';

const MiB = 2 ** 20;

/** `victim` is 'server' or 'client'. As on TCP, a process with nothing unread leaves an orderly end behind. */
export async function killedWhenIdle(setting, victim) {
  const both = await connectedEnds(setting);
  const survivor = both[victim === 'server' ? 'client' : 'server'];
  await survivor.run(({ kept, closed }) => {
    kept.closed = closed(kept.socket.on('end', () => kept.socket.end()).resume());
  });
  both[victim].kill('SIGKILL');
  const error = await survivor.run(({ kept }) => kept.closed);
  expect(error).toBe(null);
  await expectNothingLeft(survivor);
}

/** The victim is stopped first, or its background thread would finish the resize. */
export async function killedWhileResizing(setting, victim) {
  const both = await connectedEnds({ ...setting, env: { SDP_ZERO_COPY_THRESHOLD: '0' } });
  const survivor = both[victim === 'server' ? 'client' : 'server'];
  await both[victim].freeze();
  await survivor.run(({ net, kept, closed, until }) => {
    kept.closed = closed(kept.socket.resume());
    kept.socket.write(Buffer.alloc(16 << 20));
    return until(() => net.stats().sent.chRcvBuf > 0);
  });
  both[victim].kill('SIGKILL');
  expect(await survivor.run(({ kept }) => kept.closed)).toMatch(/ECONNRESET|EPIPE/);
  expect(await survivor.run(({ net }) => net.stats().received.chRcvBufAck)).toBe(0);
  await expectNothingLeft(survivor);
}

/** `stage` is 'write' or, on RDMA, 'read'. The victim is the reader, and kills itself at that moment. */
export async function killedWhileReceiving(setting, victim, stage) {
  const env = { SDP_ZERO_COPY_THRESHOLD: stage === 'read' ? '65536' : '0' };
  const both = await connectedEnds({ ...setting, env });
  const survivor = both[victim === 'server' ? 'client' : 'server'];
  await both[victim].run(({ net, kept }, stage) => {
    const reached = {
      write: ({ bytesReceived }) => bytesReceived > 500_000,
      read: ({ received, sent }) => received.srcAvail > sent.rdmaRdCompl,
    }[stage];
    kept.socket.on('data', () => reached(net.stats()) && process.kill(process.pid, 'SIGKILL'));
  }, stage);

  const seen = await survivor.run(async ({ net, kept: { socket }, closed, sleep }) => {
    const seen = { closes: 0, callbacks: 0 };
    const chunk = Buffer.alloc(4 << 20);
    for (let i = 0; i < 16; i++) socket.write(chunk, () => seen.callbacks++);
    seen.error = await closed(socket.on('close', () => seen.closes++).resume());
    await sleep(20);
    return { ...seen, adverts: net.stats().sent.srcAvail };
  });
  expect(seen).toMatchObject({ closes: 1, callbacks: 16, error: expect.stringMatching(/ECONNRESET|EPIPE/) });
  if (stage === 'read') expect(seen.adverts).toBeGreaterThan(0);
  expect((await both[victim].exit()).signal).toBe('SIGKILL');
  await expectNothingLeft(survivor);
}

/** This and the rest are for shm. */
export async function serverKilledInHandshake(setting) {
  const { server, client, host } = ends(setting);
  const port = await server.run(({ serve }) => serve());
  await server.freeze();
  await client.run(
    async ({ net, kept, closed, sleep }, options) => {
      const socket = net.connect(options);
      kept.written = new Promise((resolve) => socket.write('early', (error) => resolve(Boolean(error))));
      kept.closed = closed(socket);
      await sleep(100);
    },
    { host, port },
  );
  server.kill('SIGKILL');
  expect(await client.run(({ kept }) => Promise.all([kept.closed, kept.written]))).toEqual([
    'ECONNREFUSED',
    true,
  ]);
  await expectNothingLeft(client);
}

export async function clientKilledInHandshake(setting) {
  const { server, client, host } = ends(setting);
  const port = await server.run(({ serve }) => serve(undefined, { sdp: { cmAcceptTimeout: 24 } }));
  await server.freeze();
  await client.run(({ net, sleep }, options) => net.connect(options) && sleep(200), { host, port });
  await client.freeze();
  server.thaw();
  const awaitCount = ({ require, until, kept: { server } }, count) =>
    until(async () => (await require('node:util').promisify(server.getConnections).call(server)) === count);
  await server.run(awaitCount, 1);
  client.kill('SIGKILL');
  await server.run(awaitCount, 0);
  await expectNothingLeft(server);
  expect(await server.run(({ net }) => net.stats().established)).toEqual({ rdma: 0, shm: 0, tcp: 0 });
}

/** destroy() waits for nothing from the peer, which on waking reads what was taken, and an end. */
export async function frozenPeer(setting) {
  const { server, client } = await connectedEnds(setting);
  await server.run(({ kept, closed }) => {
    kept.closed = closed(kept.socket.on('end', () => kept.socket.end()).resume());
  });
  await server.freeze();
  const seen = await client.run(async ({ kept: { socket }, closed, sleep }, size) => {
    let callbacks = 0;
    for (let i = 0; i < 16; i++) socket.write(Buffer.alloc(size), () => callbacks++);
    await sleep(100);
    const pending = 16 - callbacks;
    let turns = 0;
    const count = () => turns++ < 1000 && setImmediate(count);
    count();
    await closed(socket.destroy());
    const turnsToClose = turns;
    await sleep(20);
    return { pending, callbacks, turnsToClose };
  }, MiB);
  expect(seen.pending).toBeGreaterThan(0);
  expect(seen.callbacks).toBe(16);
  expect(seen.turnsToClose).toBeLessThan(10);
  server.thaw();
  expect(await server.run(({ kept }) => kept.closed)).toBe(null);
  await Promise.all([server, client].map(expectNothingLeft));
}

async function expectNothingLeft(end) {
  // A link to a living peer keeps its memory until it has been idle for a few seconds.
  const left = await end.run(({ held, until }) =>
    until(() => held().connections + held().bufferBytes === 0 && held()),
  );
  expect(left).toMatchObject({ largeSockets: 0, queuePairs: 0 });
}
