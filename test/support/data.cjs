// CommonJS, so that a function in a child process can `require('./test/support/data.cjs')`.

/** A seeded generator. `next(n)` is an integer below n, and `next.pick(list)` one of the list. */
function seeded(seed) {
  let state = Math.imul(seed, 0x9e3779b1) || 1;
  const next = (bound) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * bound);
  };
  return Object.assign(next, { pick: (list) => list[next(list.length)] });
}

// A prime, so that no lost, doubled or swapped buffer leaves the pattern in step.
const PERIOD = 65_521;
const nextByte = seeded(1);
const cycle = Buffer.from(Array.from({ length: PERIOD }, () => nextByte(256)));
const twoCycles = Buffer.concat([cycle, cycle]);
const cycleFrom = (offset, length = PERIOD) => twoCycles.subarray(offset % PERIOD).subarray(0, length);

/** `length` bytes of one endless pattern, from `offset` on. */
const pattern = (length, offset = 0) => Buffer.allocUnsafe(length).fill(cycleFrom(offset));

/** Returns a function to give a stream's chunks to. It throws at a wrong byte, and counts in `bytes`. */
function patternChecker() {
  const check = (chunk) => {
    for (let at = 0; at < chunk.length; at += PERIOD) {
      const part = chunk.subarray(at, at + PERIOD);
      if (!part.equals(cycleFrom(check.bytes, part.length))) {
        throw new Error(`wrong data in the ${part.length} bytes from offset ${check.bytes}`);
      }
      check.bytes += part.length;
    }
  };
  check.bytes = 0;
  return check;
}

/** Writes `total` bytes of the pattern, heeding back-pressure. Rejects if the stream fails first. */
async function writePattern(stream, total, chunkSize = 65_536) {
  const source = pattern(chunkSize + PERIOD);
  for (let sent = 0; sent < total; sent += chunkSize) {
    const chunk = source.subarray(sent % PERIOD).subarray(0, Math.min(chunkSize, total - sent));
    await new Promise((resolve, reject) =>
      stream.write(chunk, (error) => (error ? reject(error) : resolve())),
    );
  }
}

/** Checks a stream against the pattern until its end, and resolves to its length. */
function readPattern(stream) {
  const check = patternChecker();
  return new Promise((resolve, reject) => {
    stream.on('data', check).on('error', reject).resume();
    stream.on('end', () => resolve(check.bytes));
    stream.on('close', () => reject(new Error(`closed with no end after ${check.bytes} bytes`)));
  });
}

module.exports = { pattern, patternChecker, readPattern, seeded, writePattern };
