import { describe } from 'vitest';

/** Runs a suite on shm, and on Node's own TCP handles to show that what it expects is what node:net does. */
export const onEachTransport = (suite) => describe.each(['tcp', 'shm'])('on %s', suite);

export const nodeMajor = Number.parseInt(process.versions.node, 10);

/** Writes until a write stays unfinished. Resolves to the bytes of those that did finish. */
export async function fill(socket, chunk = Buffer.alloc(65_536)) {
  for (let accepted = 0; accepted < 2 ** 26; accepted += chunk.length) {
    const finished = await new Promise((resolve) => {
      socket.write(chunk, () => resolve(true));
      setTimeout(setImmediate, 60, () => resolve(false));
    });
    if (!finished) return accepted;
  }
  throw new Error('the writer was never stopped');
}
