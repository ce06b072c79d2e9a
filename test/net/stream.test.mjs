import { once } from 'node:events';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import {
  closed,
  pair,
  pattern,
  patternChecker,
  readAll,
  readPattern,
  seeded,
  sleep,
  until,
  writePattern,
} from '../support/index.mjs';
import { fill, onEachTransport } from './transports.mjs';

const MiB = 1024 * 1024;
const written = (socket, ...args) => new Promise((resolve) => socket.write(...args, resolve));

onEachTransport((transport) => {
  test('the ends agree on their addresses', async () => {
    const { client, peer, port } = await pair({ transport });
    expect(peer.address()).toEqual({ address: '127.0.0.1', family: 'IPv4', port });
    expect(client).toMatchObject({ remoteAddress: '127.0.0.1', remoteFamily: 'IPv4', remotePort: port });
    expect(client.localPort).toBeGreaterThan(0);
    expect(peer).toMatchObject({ remoteAddress: client.localAddress, remotePort: client.localPort });
  });

  test('strings of every encoding and size arrive, and are counted in bytes', async () => {
    const { client, peer } = await pair({ transport });
    const expected = [];
    for (const length of [0, 3, 2000, 8192, 8193, 30_000]) {
      const text = 'aé€😀\ud800'.repeat(length).slice(0, length);
      for (const encoding of ['utf8', 'utf-8', 'latin1', 'binary', 'ascii', 'utf16le', 'UCS2']) {
        client.write(text, encoding);
        expected.push(Buffer.from(text, encoding));
      }
      for (const encoding of ['hex', 'base64', 'base64url']) {
        client.write(pattern(length).toString(encoding), encoding);
        expected.push(pattern(length));
      }
    }
    client.end();
    const all = Buffer.concat(expected);
    expect((await readAll(peer)).equals(all)).toBe(true);
    await Promise.all([closed(client), peer.closed || closed(peer)]);
    expect([client.bytesWritten, peer.bytesRead, client.bytesRead]).toEqual([all.length, all.length, 0]);
  });

  test('setEncoding joins a character that two writes split', async () => {
    const { client, peer } = await pair({ transport });
    const euro = Buffer.from('€');
    client.write(euro.subarray(0, 1));
    const text = once(peer.setEncoding('utf8'), 'data');
    await until(() => peer.bytesRead === 1);
    client.write(euro.subarray(1));
    expect(await text).toEqual(['€']);
  });

  test('cork holds writes back, and uncork sends them in order', async () => {
    const { client, peer } = await pair({ transport });
    const pieces = ['a', Buffer.from('b'), '', pattern(200_000), 'é', new Uint8Array([1, 2])];
    const done = [];
    client.cork();
    for (const [index, piece] of pieces.entries()) client.write(piece, () => done.push(index));
    await sleep(10);
    expect([peer.bytesRead, done.length, client.bytesWritten]).toEqual([0, 0, 200_006]);
    client.uncork();
    client.end();
    expect((await readAll(peer)).equals(Buffer.concat(pieces.map((piece) => Buffer.from(piece))))).toBe(true);
    expect(done).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test('a paused reader stops the writer, and resume brings drain and every byte', async () => {
    const { client, peer } = await pair({ transport, server: { pauseOnConnect: true } });
    const accepted = await fill(client);
    if (transport === 'shm') expect(accepted).toBeLessThan(9 * MiB);
    expect([peer.bytesRead, client.writableNeedDrain, client.bufferSize]).toEqual([0, true, 65_536]);
    client.once('drain', () => client.end());
    expect((await readAll(peer)).length).toBe(accepted + 65_536);
  });

  test('no data comes while paused', async () => {
    const { client, peer } = await pair({ transport });
    let whilePaused = 0;
    peer.on('data', () => {
      whilePaused += peer.isPaused();
      setImmediate(() => peer.resume());
      peer.pause();
    });
    client.end(pattern(2 * MiB));
    expect([await readPattern(peer), whilePaused]).toEqual([2 * MiB, 0]);
  });

  test('onread fills the given buffers, and false stops it', async () => {
    const check = patternChecker();
    const buffers = [];
    const onread = {
      buffer: () => buffers[buffers.push(new Uint8Array(5000)) - 1],
      callback(size, buffer) {
        expect(buffer).toBe(buffers.at(-1));
        check(Buffer.from(buffer.buffer, 0, size));
        return buffers.length !== 3;
      },
    };
    const { client, peer } = await pair({ transport, client: { onread } });
    client.on('data', () => expect.unreachable());
    peer.end(pattern(300_000));
    await until(() => buffers.length === 4);
    await sleep(10);
    expect(buffers).toHaveLength(4);
    await once(client.resume(), 'end');
    expect([check.bytes, client.bytesRead]).toEqual([300_000, 300_000]);
  });

  test('chunks stay as they were, however much comes after them', async () => {
    const { client, peer } = await pair({ transport });
    const kept = [];
    let offset = 0;
    const random = seeded(1);
    peer.on('data', (chunk) => {
      if (random(8) === 0) kept.push([chunk.subarray(1), offset + 1]);
      offset += chunk.length;
    });
    await writePattern(client, 32 * MiB, 200_001);
    await until(() => offset === 32 * MiB);
    expect(kept.length).toBeGreaterThan(10);
    expect(kept.filter(([chunk, at]) => !chunk.equals(pattern(chunk.length, at)))).toHaveLength(0);
  });

  test('a written buffer is free to change once its callback has run', async () => {
    const { client, peer } = await pair({ transport });
    const length = readPattern(peer);
    const buffer = Buffer.alloc(3 * MiB);
    let total = 0;
    for (const size of [1, 2, 3, 4, 5, 6, 7, 8192, 8193, 70_000, 3 * MiB, 9, MiB, 10]) {
      await written(client, buffer.subarray(0, pattern(size, total).copy(buffer)));
      buffer.fill(0, 0, size);
      total += size;
    }
    client.end();
    expect(await length).toBe(total);
  });

  test('bursts on two sockets in one turn do not mix', async () => {
    const pairs = [await pair({ transport }), await pair({ transport })];
    const random = seeded(2);
    const sent = [0, 0];
    for (let i = 0; i < 3000; i++) {
      const [which, size] = [random(9) === 0 ? 1 : 0, random(200)];
      pairs[which].client.write(pattern(size, sent[which]));
      sent[which] += size;
    }
    for (const { client } of pairs) client.end();
    expect(await Promise.all(pairs.map(({ peer }) => readPattern(peer)))).toEqual(sent);
  });

  test('setTimeout fires on an idle socket, and leaves it open', async () => {
    const { client, peer } = await pair({ transport, client: { timeout: 20 } });
    await once(peer.setTimeout(30), 'timeout');
    client.end('still here');
    expect([client.timeout, String(await readAll(peer))]).toEqual([20, 'still here']);
  });

  test('reads and writes put a timeout off', async () => {
    const { client, peer } = await pair({ transport });
    const quietFor = (socket) =>
      once(socket.setTimeout(300), 'timeout').then(() => performance.now() - lastAt);
    let lastAt = performance.now();
    const timeouts = Promise.all([quietFor(client), quietFor(peer.resume())]);
    await sleep(40);
    lastAt = performance.now();
    client.write('x');
    await once(peer, 'data');
    // Timers count whole milliseconds from the start of the loop's turn.
    for (const quiet of await timeouts) expect(quiet).toBeGreaterThan(290);
  });

  test('a stalled write times out', async () => {
    const { client } = await pair({ transport, server: { pauseOnConnect: true } });
    client.write(Buffer.alloc(32 * MiB));
    await once(client.setTimeout(30), 'timeout');
    expect(client.writableLength).toBe(32 * MiB);
  });

  test('the socket options of TCP are taken', async () => {
    const { client, peer } = await pair({ transport, server: { noDelay: true, keepAlive: true } });
    expect(client.setNoDelay().setKeepAlive(true, 1000).setKeepAlive(false)).toBe(client);
    if ('setTypeOfService' in net.Socket.prototype) {
      expect([peer.getTypeOfService(), client.setTypeOfService(16).getTypeOfService()]).toEqual([0, 16]);
      expect(() => client.setTypeOfService(256)).toThrow(
        expect.objectContaining({ code: 'ERR_OUT_OF_RANGE' }),
      );
    }
    client.end('fine');
    expect(String(await readAll(peer))).toBe('fine');
  });
});
