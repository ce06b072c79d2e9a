// If V8 does a full collection while no object of process.nextTick() is alive, it drops their hidden class, and each
// later call then takes about ten times as long. Loading sdp-net brings a program's first collection forward, which
// cost a web server as much as shared memory saved it. So one such object is kept.
import { executionAsyncResource } from 'node:async_hooks';
import { Readable } from 'node:stream';

const kept: object[] = [];

function keepCurrentTick(): void {
  const tick = executionAsyncResource();
  // It must not keep the program's async context alive.
  for (const key of Reflect.ownKeys(tick))
    if (typeof Reflect.get(tick, key) === 'object') Reflect.set(tick, key, undefined);
  kept.push(tick);
}

/** A stream's 'close' comes in a real tick, even if the program's tests have a fake process.nextTick(). */
export function keepTickShape(): void {
  new Readable().on('close', keepCurrentTick).destroy();
}
