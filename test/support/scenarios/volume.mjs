// Much data, or many connections. Each scenario takes `{ transport, a, b }`: the server's host and the client's.
import { expect } from 'vitest';
import { connectedEnds, ends } from './ends.mjs';

/** Each end hands over `bytes` in one write before it reads anything. */
export async function bothEndsWrite(setting, bytes) {
  const both = Object.values(await connectedEnds(setting));
  for (const end of both)
    await end.run(({ kept, pattern }, bytes) => void kept.socket.end(pattern(bytes)), bytes);
  const read = both.map((end) => end.run(({ kept, readPattern }) => readPattern(kept.socket)));
  expect(await Promise.all(read)).toEqual([bytes, bytes]);
}

/** Neither end reads for a while: no CPU, no growth, and then every byte. */
export async function bothReadersStall(setting, bytes) {
  const both = Object.values(await connectedEnds(setting));
  const onBoth = (fn) => Promise.all(both.map((end) => end.run(fn, bytes)));
  await onBoth(({ kept, writePattern }, bytes) => {
    writePattern(kept.socket, bytes).then(() => kept.socket.end());
  });
  const stalls = await onBoth(async ({ net, kept, activityDuring, sleep, until }) => {
    const moved = () => net.stats().bytesSent + net.stats().bytesReceived;
    await until(async () => {
      const before = moved();
      await sleep(150);
      return net.stats().bytesReceived > 0 && moved() === before;
    });
    const before = kept.socket.sdpInfo().bufferBytes;
    const activity = await activityDuring(500);
    return {
      ...activity,
      before,
      after: kept.socket.sdpInfo().bufferBytes,
      written: kept.socket.bytesWritten,
    };
  });
  for (const { cpu, wakeUps, before, after, written } of stalls) {
    expect(written).toBeLessThan(bytes);
    // A stalled connection changes to small buffers once, and may hold a block or two more for that.
    expect(after).toBeLessThanOrEqual(before + 256 * 1024);
    expect(cpu).toBeLessThan(setting.slow ? 100 : 25);
    expect(wakeUps).toBeLessThan(25);
  }
  expect(await onBoth(({ kept, readPattern }) => readPattern(kept.socket))).toEqual([bytes, bytes]);
}

/** `bytes` cross one connection, in writes of `writeSize`. */
export async function longStream(setting, bytes, writeSize) {
  const { server, client } = await connectedEnds(setting);
  const counts = await Promise.all([
    server.run(async ({ kept: { socket }, readPattern }) => [await readPattern(socket), socket.bytesRead]),
    client.run(
      async ({ net, kept: { socket }, once, writePattern }, ...sizes) => {
        await writePattern(socket, ...sizes);
        await once(socket.end(), 'finish');
        return [socket.bytesWritten, net.stats().bytesSent + net.stats().overflowBytes];
      },
      bytes,
      writeSize,
    ),
  ]);
  expect(counts.flat()).toEqual([bytes, bytes, bytes, bytes]);
}

const echo = ({ serve }) => serve((socket) => socket.on('error', () => {}).pipe(socket));

/** Opens `count` connections, and uses each while all are open. Resolves to the memory that both ends took. */
export async function manyAtOnce(setting, count) {
  const { server, client, host } = ends(setting);
  const liveBytes = async () =>
    (await server.run(({ liveBytes }) => liveBytes())) + (await client.run(({ liveBytes }) => liveBytes()));
  const port = await server.run(echo);
  const before = await liveBytes();
  const answered = await client.run(
    async ({ connect, kept, once }, options, count, atOnce) => {
      kept.sockets = [];
      while (kept.sockets.length < count) {
        const length = Math.min(count - kept.sockets.length, atOnce);
        kept.sockets.push(...(await Promise.all(Array.from({ length }, () => connect(options)))));
      }
      const answers = kept.sockets.map(async (socket, index) => {
        socket.write(String(index));
        return String(await once(socket, 'data')) === String(index);
      });
      return (await Promise.all(answers)).filter(Boolean).length;
    },
    { host, port },
    count,
    // Each offer on shm holds a descriptor, of which sdp-net takes only a share.
    setting.transport === 'shm' ? 250 : count,
  );
  const after = await liveBytes();
  expect(answered).toBe(count);
  for (const end of [server, client]) {
    const stats = await end.run(({ net }) => net.stats());
    expect(stats.established[setting.transport]).toBe(count);
    // On shm, links add 2.5 KiB to each connection, or twice that while the newest and largest link is still empty.
    expect(stats.bufferBytes).toBeLessThanOrEqual(count * (setting.transport === 'shm' ? 20 : 16) * 1024);
    end.kill('SIGKILL');
  }
  return { bytes: after - before };
}

/** `count` short connections, `atOnce` at a time, with a third aborted. All that they held comes back. */
export async function churn(setting, count, atOnce) {
  const { server, client, host } = ends(setting);
  const port = await server.run(echo);
  const round = (total) =>
    client.run(
      async ({ net, closed, seeded }, options, total, atOnce) => {
        const random = seeded(total);
        const aborts = [
          (socket) => socket.destroy(),
          (socket) => setImmediate(() => socket.destroy()),
          (socket) => socket.on('connect', () => socket.resetAndDestroy()),
          (socket) => socket.on('connect', () => socket.write('unanswered', () => socket.destroy())),
        ];
        let started = 0;
        let echoed = 0;
        const one = async (index) => {
          const socket = net.connect(options);
          if (index % 3 === 2) random.pick(aborts)(socket);
          else socket.end(String(index)).on('data', (data) => String(data) === String(index) && echoed++);
          const error = await closed(socket);
          if (error) throw new Error(`connection ${index}: ${error}`);
        };
        const lane = async () => {
          while (started < total) await one(started++);
        };
        await Promise.all(Array.from({ length: atOnce }, lane));
        return echoed;
      },
      { host, port },
      total,
      atOnce,
    );
  // An unused link lingers for some seconds.
  const atRest = (end) =>
    end.run(async ({ held, liveBytes, until }, transport) => {
      await until(() => held().connections === 0 && (transport !== 'shm' || held().mappings === 0), 70_000);
      return { held: held(), bytes: liveBytes(), resident: process.memoryUsage.rss() };
    }, setting.transport);

  // The first connections load code, open devices and size the heaps.
  await round(Math.ceil(count / 10));
  const before = await Promise.all([server, client].map(atRest));
  expect(await round(count)).toBe(count - Math.floor(count / 3));
  const after = await Promise.all([server, client].map(atRest));
  for (const end of [0, 1]) {
    expect(after[end].held).toEqual({ ...before[end].held, bufferBytes: 0, queuePairs: 0 });
    expect(after[end].bytes - before[end].bytes).toBeLessThan(2 ** 21);
    expect(after[end].resident - before[end].resident).toBeLessThan(48 * 2 ** 20);
  }
}
