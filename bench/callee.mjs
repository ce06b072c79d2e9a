// The inside of a process that `startCallee` started.
import { createInterface } from 'node:readline';

/** sdp-net or node:net, as the process's flavour has it. */
export const net = await import(process.argv[2]);

function assertOnShm() {
  if (!net.stats) return;
  const { established } = net.stats();
  if (established.shm === 0 || established.tcp + established.rdma > 0)
    throw new Error(`Every connection should have been on shm: ${JSON.stringify(established)}`);
}

/** Runs the functions that its input names, one at a time, and ends when the input does. */
export async function answerCalls(functions) {
  const all = { ...functions, assertOnShm };
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line);
    console.log(JSON.stringify((await all[name](...args)) ?? null));
  }
  process.exit();
}
