// Seeded random scripts run over node:net and over sdp-net on shm, and the two must look the same.
//   SCRIPTS=5000 runs more of them, and SEED=1234 SCRIPTS=1 replays one.
import tcp from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { runScript } from './differential/run.mjs';
import { makeScript } from './differential/script.mjs';

const first = Number(process.env.SEED ?? 1);
const count = Number(process.env.SCRIPTS ?? 400);

async function runBoth(script, patience) {
  return [await runScript(tcp, script, patience), await runScript(net, script, patience)];
}

test(`${count} scripts from seed ${first} look the same`, { timeout: 30_000 + 100 * count }, async () => {
  let raced = 0;
  let onShm = 0;
  for (let seed = first; seed < first + count; seed++) {
    const script = makeScript(seed);
    let [expected, actual] = await runBoth(script, 0);
    // A loaded kernel may deliver a loopback packet late. A true difference remains when each step gets more time.
    if (!isDeepStrictEqual(actual.observed, expected.observed))
      [expected, actual] = await runBoth(script, 10);
    expect(actual.observed, `SEED=${seed} SCRIPTS=1 replays ${JSON.stringify(script)}`).toEqual(
      expected.observed,
    );
    raced += expected.raced;
    onShm += actual.transport === 'shm';
  }
  // Some stop early at a race, and some destroy the client before it connects.
  expect(raced).toBeLessThanOrEqual(Math.ceil(count / 4));
  expect(onShm).toBeGreaterThanOrEqual(Math.floor(count * 0.8));
});

test('a difference is noticed', async () => {
  const script = {
    client: { allowHalfOpen: false, flowing: true, reactions: [] },
    server: { allowHalfOpen: false, flowing: true, reactions: [] },
    whileConnecting: [],
    steps: [{ side: 'client', calls: [['resetAndDestroy']] }],
  };
  const neverResets = {
    ...net,
    connect: (options) =>
      Object.assign(net.connect(options), { resetAndDestroy: tcp.Socket.prototype.destroy }),
  };
  const { observed } = await runScript(tcp, script, 2);
  expect((await runScript(net, script, 2)).observed).toEqual(observed);
  expect((await runScript(neverResets, script, 2)).observed).not.toEqual(observed);
});
