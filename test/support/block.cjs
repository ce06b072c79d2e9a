// Ways for a child process to keep its event loop from turning, for as long as a test needs.
const { spawnSync } = require('node:child_process');
const { readSync, writeSync } = require('node:fs');

const nobodyNotifies = new Int32Array(new SharedArrayBuffer(4));
let blocks = 0;

const blockFor = (milliseconds) => void Atomics.wait(nobodyNotifies, 0, 0, milliseconds);

function blockUntil(condition) {
  const deadline = performance.now() + 100_000;
  while (!condition()) {
    if (performance.now() > deadline) throw new Error(`still false: ${condition}`);
    blockFor(5);
  }
}

function tookByteOfInput() {
  try {
    return readSync(0, Buffer.alloc(1)) === 1;
  } catch (error) {
    if (error.code === 'EAGAIN') return false;
    throw error;
  }
}

/** Says so on standard output, and returns when a newline comes on standard input. */
function block() {
  writeSync(1, `blocked ${++blocks}\n`);
  blockUntil(tookByteOfInput);
}

/** The same, inside spawnSync(). */
function blockInChild() {
  spawnSync('sh', ['-c', `echo blocked ${++blocks}; read line`], { stdio: 'inherit' });
}

module.exports = { block, blockFor, blockInChild, blockUntil };
