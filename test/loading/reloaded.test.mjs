import { once } from 'node:events';
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { listen, owned, sleep } from '../support/index.mjs';

const require = createRequire(import.meta.url);

// As a test runner does between files: JavaScript is loaded afresh, and addons stay cached.
function loadAfresh() {
  for (const file of Object.keys(require.cache)) {
    if (/\/dist\/.*\.js$/.test(file)) delete require.cache[file];
  }
  return require('sdp-net');
}

test('two copies in one thread serve each other, and then let the loop sleep', async () => {
  const copies = [loadAfresh(), loadAfresh()];
  for (const [serving, dialing] of [copies, copies.toReversed()]) {
    const server = serving.createServer((socket) => owned(socket).pipe(socket));
    await listen(server);
    const client = owned(dialing.connect(server.address().port, '127.0.0.1'));
    for (let i = 0; i < 200; i++) {
      client.write(`${i}`);
      expect(String(await once(client, 'data'))).toBe(`${i}`);
    }
    expect(client.transport).toBe('shm');
  }
  await sleep(20);
  const before = performance.eventLoopUtilization();
  await sleep(200);
  expect(performance.eventLoopUtilization(before).idle).toBeGreaterThan(100);
});
