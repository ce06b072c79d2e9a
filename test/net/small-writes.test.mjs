// The exported Socket gives small writes straight to the addon, and no program can tell.
import nodeNet from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { closed, pair, readAll } from '../support/index.mjs';

test('writes of every kind and size keep their order, and count in bytesWritten', async () => {
  const { client, peer } = await pair();
  const writes = [0, 1, 682, 683, 2048, 2049].flatMap((size) => [
    [Buffer.alloc(size, size)],
    [new Uint8Array(size + 3).fill(7).subarray(3)],
    ['€'.repeat(size)],
    ['\ud83d'.repeat(size)],
    ['é'.repeat(size), 'latin1'],
    ['ab'.repeat(size), 'hex'],
  ]);
  const expected = Buffer.concat(writes.map((each) => Buffer.from(...each)));
  const received = readAll(peer);
  for (const each of writes) await new Promise((resolve) => client.write(each[0], each[1], resolve));
  expect([client.transport, client.bytesWritten]).toEqual(['shm', expected.length]);
  await closed(client.resume().end());
  expect((await received).equals(expected)).toBe(true);
  expect(client.bytesWritten).toBe(expected.length);
});

test.for(['_write', '_writeGeneric'])('a wrapper of %s sees each write', async (name) => {
  const { client } = await pair();
  const spy = vi.spyOn(nodeNet.Socket.prototype, name);
  onTestFinished(() => spy.mockRestore());
  client.write('small');
  expect([client.transport, spy.mock.contexts.filter((each) => each === client).length]).toEqual(['shm', 1]);
});
