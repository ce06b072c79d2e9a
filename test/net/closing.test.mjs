import { once } from 'node:events';
import { expect, test } from 'vitest';
import { closed, pair, pattern, readAll, readPattern, sleep } from '../support/index.mjs';
import { fill, onEachTransport } from './transports.mjs';

const RESET = { code: 'ECONNRESET', errno: -104, syscall: 'read' };
const paused = { pauseOnConnect: true };

function record(socket) {
  const events = [];
  for (const name of ['data', 'end', 'finish'])
    socket.on(name, () => events.at(-1) === name || events.push(name));
  socket.on('error', (error) => events.push(error.code)).resume();
  return new Promise((resolve) => socket.on('close', (hadError) => resolve([...events, hadError])));
}

onEachTransport((transport) => {
  test('end() closes both ends, with events in order', async () => {
    const { client, peer } = await pair({ transport });
    expect(await Promise.all([record(client.end('bye')), record(peer)])).toEqual([
      ['finish', 'end', false],
      ['data', 'end', 'finish', false],
    ]);
  });

  test("an end() from the last 'data' finishes before 'end'", async () => {
    const { client, peer } = await pair({ transport });
    client.end('request').resume();
    const events = record(peer.on('data', () => peer.end('answer')));
    expect(await events).toEqual(['data', 'finish', 'end', false]);
  });

  test('allowHalfOpen lets an answer follow the end of a request', async () => {
    const { client, peer } = await pair({ transport, server: { allowHalfOpen: true } });
    client.end('request');
    await readAll(peer);
    await sleep(10);
    expect([client.readyState, peer.readyState]).toEqual(['readOnly', 'writeOnly']);
    peer.end(pattern(3_000_000));
    expect(await readPattern(client)).toBe(3_000_000);
  });

  test('destroySoon() first sends everything', async () => {
    const { client, peer } = await pair({ transport });
    client.write(pattern(5_000_000));
    client.destroySoon();
    expect(await Promise.all([readPattern(peer), closed(client)])).toEqual([5_000_000, undefined]);
  });

  test('destroy() is an orderly end, after all that was accepted', async () => {
    const { client, peer } = await pair({ transport });
    for (let i = 0; i < 20; i++) client.write(pattern(1000, 1000 * i));
    client.destroy();
    expect(await readPattern(peer)).toBe(20_000);
  });

  test('destroy() with bytes unread is a reset', async () => {
    const { client, peer } = await pair({ transport, server: paused });
    client.write('never read');
    await sleep(10);
    peer.destroy();
    expect(await closed(client)).toMatchObject(RESET);
  });

  test('resetAndDestroy() is a reset', async () => {
    const { client, peer } = await pair({ transport });
    expect(await Promise.all([record(client.resetAndDestroy()), closed(peer)])).toMatchObject([
      [false],
      RESET,
    ]);
  });

  test('an aborted signal destroys the socket', async () => {
    const aborter = new AbortController();
    const { client, peer } = await pair({ transport, client: { signal: aborter.signal } });
    aborter.abort();
    expect(await Promise.all([record(client), record(peer)])).toEqual([
      ['ABORT_ERR', true],
      ['end', 'finish', false],
    ]);
  });

  test('async disposal closes a socket', async () => {
    const { client, peer } = await pair({ transport });
    const events = record(peer);
    await client[Symbol.asyncDispose]();
    expect([client.destroyed, await events]).toEqual([true, ['end', 'finish', false]]);
  });

  test('one write to a peer that has gone succeeds, and a later one fails', async () => {
    const { client, peer } = await pair({ transport, client: { allowHalfOpen: true } });
    peer.destroy();
    await once(client.resume(), 'end');
    const failure = closed(client);
    expect(await new Promise((resolve) => client.write(pattern(1500), resolve))).toBeFalsy();
    for (let turns = 0; turns < 5; turns++) await sleep(5);
    client.write('x');
    expect(await failure).toMatchObject({ code: 'EPIPE', errno: -32, syscall: 'write' });
  });

  test('a stalled write fails when the reader goes', async () => {
    const { client, peer } = await pair({ transport, server: paused });
    await fill(client);
    peer.destroy();
    expect((await closed(client)).code).toMatch(/ECONNRESET|EPIPE/);
  });

  test('destroy() runs the callback of a stalled write before close', async () => {
    const { client } = await pair({ transport, server: paused });
    const order = [];
    client.write(Buffer.alloc(2 ** 25), () => order.push('callback'));
    await once(client.destroy(), 'close');
    expect(order).toEqual(['callback']);
  });

  test('destroy() with a write unfinished is an orderly end, after the part that was taken', async () => {
    const { client, peer } = await pair({ transport });
    client.write(pattern(2 ** 25));
    const taken = 2 ** 25 - client._handle.writeQueueSize;
    client.destroy();
    expect(await readPattern(peer)).toBe(taken);
  });

  test('what comes before a reset is delivered', async () => {
    const { client, peer } = await pair({ transport });
    const chunks = [];
    client.write('last words');
    client.resetAndDestroy();
    await closed(peer.on('data', (chunk) => chunks.push(chunk)));
    expect(chunks.join('')).toBe('last words');
  });

  test("'finish' does not wait for the reader", async () => {
    const { client, peer } = await pair({ transport, server: paused });
    await once(client.end(pattern(48_000)), 'finish');
    expect(await readPattern(peer)).toBe(48_000);
  });

  test('an empty write, too, fails once an earlier one has drawn a reset', async () => {
    const { client, peer } = await pair({ transport, client: { allowHalfOpen: true } });
    peer.destroy();
    await once(client.resume(), 'end');
    const failure = closed(client);
    client.write('draws a reset');
    await sleep(20);
    client.write('');
    expect(await failure).toMatchObject({ code: 'EPIPE', syscall: 'write' });
  });
});
