// Seeded random scripts pass a connection's ends from process to process, and stop or kill their holders. Each runs
// on plain Node and under the preload, and the two must look the same.
//   SCRIPTS=5000 runs more of them, and SEED=1234 SCRIPTS=1 replays one.
import { expect, test } from 'vitest';
import { first } from './differential/index.mjs';
import { scriptRunner } from './differential/processes/run.mjs';
import { makeScript } from './differential/processes/script.mjs';

const count = Number(process.env.SCRIPTS ?? 60);

test(`${count} scripts from seed ${first} look the same`, { timeout: 60_000 + 2000 * count }, async () => {
  const runners = [scriptRunner(false), scriptRunner(true)];
  let tookSdp = 0;
  for (let seed = first; seed < first + count; seed++) {
    const [expected, actual] = await Promise.all(runners.map((run) => run(makeScript(seed))));
    const replay = `SEED=${seed} SCRIPTS=1 replays\n${actual.log.join('\n')}\n`;
    expect(actual.log, replay).toEqual(expected.log);
    expect(expected.hung, replay).toBe(false);
    tookSdp += actual.tookSdp;
  }
  // Only the last holders are asked, and some scripts leave SDP before their first write.
  expect(tookSdp).toBeGreaterThanOrEqual(Math.floor(count / 4));
});
