// CommonJS, so that a function in a child process can `require('./test/support/wait.cjs')`.
const { setTimeout: sleep } = require('node:timers/promises');

/** Resolves to the first true value of `condition`, or rejects after `timeout` milliseconds. */
async function until(condition, timeout = 20_000) {
  const deadline = performance.now() + timeout;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`still false after ${timeout} ms: ${condition}`);
    await sleep(5);
  }
}

module.exports = { sleep, until };
