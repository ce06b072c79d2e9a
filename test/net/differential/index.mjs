import { expect } from 'vitest';
import { local } from '../../support/index.mjs';

export const first = Number(process.env.SEED ?? 1);

/** See compare.mjs. On one core, the kernel delivers a host's packets to itself in the order of their sending. */
export async function compareOn(machine, options) {
  const [, core] = /list: (\d+)/.exec(await machine.run('LC_ALL=C taskset -cp $$'));
  const run = async ({ send }, file, options) => send(await (await import(file)).compare(options));
  const args = [`${import.meta.dirname}/compare.mjs`, { host: machine.address, ...options }];
  // Not its result: Node never exits once a TCP socket has been reset during its shutdown.
  return machine.node(run, { args, under: ['taskset', '-c', core] }).next();
}

export async function expectNoDifference(transport, count, machine = local) {
  const { difference, raced, onSdp, changed } = await compareOn(machine, { first, count, transport });
  const replay = `SEED=${difference?.seed} SCRIPTS=1 replays ${JSON.stringify(difference?.script)}`;
  expect(difference?.actual, replay).toEqual(difference?.expected);
  // On RDMA some stop early at a race, and some destroy the client before it connects.
  expect(raced).toBeLessThanOrEqual(Math.ceil(count / 4));
  expect(onSdp).toBeGreaterThanOrEqual(Math.floor(count * 0.8));
  if (transport === 'shm') expect(changed).toBeGreaterThanOrEqual(Math.floor(count / 10));
}
