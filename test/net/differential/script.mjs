// Makes a random program for the two ends of one connection. It is plain data, so that a failure can print it.
import { seeded } from '../../support/data.cjs';

// Each way, a script writes less than any transport accepts ahead of a stalled reader.
const SIZES = [0, 1, 7, 64, 65, 300, 1500];
const ENCODINGS = ['utf8', 'latin1', 'utf16le', 'hex', 'base64', 'ascii'];
const EVENTS = ['data', 'end', 'finish', 'drain', 'error', 'close'];

function payload(random) {
  const kind = random.pick(['buffer', 'buffer', 'view', ...ENCODINGS]);
  return { kind, size: random.pick(SIZES), offset: random(1000) };
}

const CALLS = [
  [12, (random) => ['write', payload(random)]],
  [2, (random) => ['burst', 5 + random(8)]],
  [2, (random) => ['end', payload(random)]],
  [2, () => ['end']],
  [2, () => ['cork']],
  [3, () => ['uncork']],
  [2, () => ['pause']],
  [4, () => ['resume']],
  [2, (random) => ['read', random.pick([undefined, 0, 1, 100])]],
  [1, (random) => ['setEncoding', random.pick(['latin1', 'hex'])]],
  [1, (random) => ['setKeepAlive', random(2) === 0]],
  [1, (random) => [random.pick(['ref', 'unref'])]],
  [1, () => ['destroy']],
  [1, (random) => [random.pick(['destroyWithError', 'abort'])]],
  [1, () => ['destroySoon']],
  [1, () => ['resetAndDestroy']],
].flatMap(([weight, make]) => Array(weight).fill(make));

const call = (random) => random.pick(CALLS)(random);
const several = (count, make) => Array.from({ length: count }, make);

function end(random) {
  return {
    allowHalfOpen: random(2) === 0,
    highWaterMark: random.pick([undefined, undefined, 16, 1024]),
    flowing: random(4) > 0,
    /** Calls made inside the first event of a kind. */
    reactions: several(random(3), () => [random.pick(EVENTS), call(random)]),
  };
}

export function makeScript(seed) {
  const random = seeded(seed);
  return {
    client: { ...end(random), onread: random(5) === 0 ? random.pick([10, 4096]) : 0 },
    server: { ...end(random), pauseOnConnect: random(5) === 0 },
    whileConnecting: random(3) === 0 ? several(1 + random(2), () => call(random)) : [],
    steps: several(2 + random(10), () =>
      random(12) === 0
        ? { side: random.pick(['client', 'server']), flood: 70_000 + random(300_000) }
        : { side: random.pick(['client', 'server']), calls: several(1 + random(3), () => call(random)) },
    ),
  };
}

/** For shared memory, where a stream may join after its first bytes, and leaves when a child is given it. */
export function withJoinsAndLeaves(script, seed) {
  const random = seeded(-seed);
  const { calls } = random.pick(script.steps);
  if (random(3) === 0) calls?.splice(random(calls.length + 1), 0, ['shareWithChild']);
  return { ...script, joinsLate: random(4) === 0 };
}
