import { describe, expect, test } from 'vitest';
import { drive, local, seeded } from '../support/index.mjs';
import * as busy from '../support/scenarios/busy.mjs';
import { onEachTransport } from './transports.mjs';

const start = (transport) => busy.start({ transport, a: local, b: local });

describe('while JavaScript is blocked', () => {
  onEachTransport((transport) => {
    test.each(Object.keys(busy.asOnTcp))('%s', (name) => busy.asOnTcp[name](start(transport)));
  });
  test.each(Object.keys(busy.onSdp))('%s', (name) => busy.onSdp[name](start('shm')));
});

test.each(Object.keys(busy.interruptions))('%s loses nothing, at any moment after a write', (name) => {
  const next = seeded(Number(process.env.SEED ?? 1));
  const delays = Array.from({ length: 6 }, () => next(3000) / 1000);
  return busy.loseNothing(start('shm'), busy.interruptions[name], delays);
});

test("an idle process's background thread never wakes", () => busy.idleThreadSleeps(start('shm')));

test('a process that can make no thread works on TCP', async () => {
  const child = drive();
  await child.run(() => 'started');
  await local.run(['prlimit', `--pid=${child.pid}`, '--nproc=1']);
  const seen = await child.run(async ({ serve, connect, pattern, readPattern, backgroundThreads }) => {
    // The limit does not bind root.
    if (process.getuid() === 0) process.setuid(54_321);
    const port = await serve((socket) => socket.pipe(socket));
    const socket = (await connect({ port, host: '127.0.0.1' })).end(pattern(3e6));
    return [socket.transport, socket.fallbackReason.code, await readPattern(socket), backgroundThreads()];
  });
  expect(seen).toEqual(['tcp', 'SDP_SYSTEM_ERROR', 3e6, []]);
});
