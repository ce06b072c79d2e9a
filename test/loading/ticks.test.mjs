// lib/platform/tick-shape.ts says why one tick's object is kept.
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';

const run = (source) =>
  local.run([process.execPath, '--expose-gc', '--allow-natives-syntax', '--eval', source]);

test('process.nextTick() stays on its fast path through a full collection', async () => {
  const printed = await run(`
    require('sdp-net');
    const ticks = () => new Promise((done) => {
      for (let i = 0; i < 50; i++) process.nextTick(() => {});
      setImmediate(done);
    });
    ticks().then(() => (gc(), ticks())).then(() => %DebugPrint(process.nextTick));`);
  const states = printed.match(/(?<=slot #\d+ DefineKeyedOwnPropertyInLiteral )\w+/g);
  expect(new Set(states)).toEqual(new Set(['MONOMORPHIC']));
});

test('the async context in which sdp-net was loaded is not kept alive', async () => {
  const printed = await run(`
    const storage = new (require('node:async_hooks').AsyncLocalStorage)();
    const store = new WeakRef({});
    storage.run(store.deref(), () => require('sdp-net'));
    setTimeout(() => (gc(), console.log(store.deref() ? 'kept' : 'collected')), 10);`);
  expect(printed.trim()).toBe('collected');
});
