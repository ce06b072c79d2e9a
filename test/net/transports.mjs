import { describe } from 'vitest';
import { sleep } from '../support/index.mjs';

/** Runs a suite on shm, and on Node's own TCP handles to show that what it expects is what node:net does. */
export const onEachTransport = (suite) => describe.each(['tcp', 'shm'])('on %s', suite);

/** Default options, but for a wait that lets a loaded machine join before 'connect'. */
export const PATIENT = { SDP_FALLBACK_DELAY: '20000' };
export const PATIENT_OPTIONS = { sdp: { fallbackDelay: 20_000 } };

export const nodeMajor = Number.parseInt(process.versions.node, 10);

/** Writes until a write stays unfinished. Resolves to the bytes of those that did finish. */
export async function fill(socket, chunk = Buffer.alloc(65_536)) {
  for (let accepted = 0; accepted < 2 ** 26; accepted += chunk.length) {
    let finished = false;
    socket.write(chunk, () => {
      finished = true;
    });
    if (socket.writableLength === 0) continue;
    for (let waits = 0; waits < 8 && !finished; waits++) await sleep(waits * 3);
    if (!finished) return accepted;
  }
  throw new Error('the writer was never stopped');
}
