// Random scripts of libc's calls. `SEED=1234 SCRIPTS=1` replays one.
import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { program, underLibrary } from './support.mjs';

const first = Number(process.env.SEED ?? 1);
const count = Number(process.env.SCRIPTS ?? 150);

async function run(options) {
  const { status, stdout, stderr } = await local
    .spawn([program('differential'), first, count], options)
    .exit();
  expect(status, stderr).toBe(0);
  return { scripts: stdout.split(/^(?=seed )/m), ...JSON.parse(stderr) };
}

test(`${count} scripts from seed ${first} give the results of TCP`, { timeout: 2000 * count }, async () => {
  const plain = await run();
  expect(plain).toMatchObject({ scripts: { length: count }, readsOffTcp: 0 });
  // The second joins at the first byte.
  for (const env of [{}, { SDP_TRANSPORTS: 'shm' }]) {
    const { scripts, readsOffTcp } = await run(underLibrary(env));
    for (const [i, script] of plain.scripts.entries()) expect(scripts[i]).toBe(script);
    expect(readsOffTcp).toBeGreaterThan(count - 1);
  }
});
