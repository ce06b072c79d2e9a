// Shows that the simulator has teeth: plants each bug in a temporary copy of the core, and expects it caught.
//
//   node test/native/sim/plant.mjs [part of a bug's name]
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const SEEDS = '20000';

// A name, a file in native/sdp, what it says, and what it is made to say.
const BUGS = [
  ['an early resize ack', 'receive_ring.cc', 'outdated_ = posted_;', 'outdated_ = posted_ / 2;'],
  [
    'a credit off by one',
    'connection_send.cc',
    'message.size(), ring_.posted())',
    'message.size(), ring_.posted() + 1)',
  ],
  [
    'a leaked slot',
    'receive_ring.cc',
    'resizing_ = false;\n  if (!grown()) account_.releaseSlot();',
    'resizing_ = false;',
  ],
  ['a buffer that is never refunded', 'advert_sink.cc', 'account_.refund(buffer.size);', ''],
  ['DisConn ahead of data', 'connection_send.cc', '!endSent_ && queue_.empty() &&', '!endSent_ &&'],
  ['a write that overtakes the queue', 'connection_send.cc', 'if (!queue_.empty()) return 0;', ''],
  ['a disconnect with sends in flight', 'connection_close.cc', 'if (!pair_->drained()) {', 'if (false) {'],
  [
    'half a write passing for a whole stream',
    'connection_close.cc',
    'lostBytes_ = writerWaiting_ || holding_;',
    '',
  ],
  [
    'a will that forgets unsent bytes',
    'connection_close.cc',
    'inbox_.empty() && queue_.empty() &&',
    'inbox_.empty() &&',
  ],
  ['a key left after its advert', 'connection_receive.cc', 'if (!source_.open()) pair_->revoke();', ''],
  ['a Read from the wrong offset', 'advert_sink.cc', 'next_.address += length;', ''],
  ['a lost wake-up', 'connection_send.cc', 'sendQueueFull_ = false;\n  wake();', 'sendQueueFull_ = false;'],
  ['credit ping-pong', 'credits.h', 'if (posted <= 3 && lastWasUpdate_) return granted_ == 0;', ''],
  ['a comparison that ignores the wrap', 'wire.h', 'static_cast<int32_t>(a - b) > 0', 'a > b'],
  ['a window that never closes', 'receive_ring.cc', 'if (unread >= limit) return floor;', ''],
  ['a timer that spins', 'connection.cc', 'if (!source_.cancelDue(stack_.now())) wakeAt', 'wakeAt'],
].filter(([name]) => name.includes(process.argv[2] ?? ''));

const root = fileURLToPath(new URL('../../..', import.meta.url));
const copy = mkdtempSync(join(tmpdir(), 'sdp-planted-'));
const cmake = (...args) => execFileSync('cmake', args, { cwd: copy, stdio: ['ignore', 'pipe', 'inherit'] });

function simulate() {
  cmake('--build', 'build', '--target', 'simulate');
  return spawnSync(join(copy, 'build/sim/simulate'), ['1', SEEDS], { encoding: 'utf8', timeout: 600_000 });
}

try {
  for (const part of ['native', 'test/native', 'bench/core.cc']) {
    cpSync(join(root, part), join(copy, part), { recursive: true });
  }
  cmake('-S', 'test/native', '-B', 'build', '-G', 'Ninja');
  if (simulate().status !== 0) throw new Error('the simulator fails with no bug planted');

  for (const [name, file, right, wrong] of BUGS) {
    const path = join(copy, 'native/sdp', file);
    const source = readFileSync(path, 'utf8');
    if (source.split(right).length !== 2) throw new Error(`${name}: ${file} must say ${right} exactly once`);
    writeFileSync(path, source.replace(right, wrong));
    const verdict = /^seed \d+ broke: .*/m.exec(simulate().stderr)?.[0];
    console.log(`${name}: ${verdict ?? 'MISSED'}`);
    if (!verdict) process.exitCode = 1;
    writeFileSync(path, source);
  }
} finally {
  rmSync(copy, { recursive: true });
}
