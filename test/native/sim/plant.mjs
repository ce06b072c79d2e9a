// Shows that the simulators have teeth: plants each bug in a temporary copy of the core, and expects it caught.
//
//   node test/native/sim/plant.mjs [part of a bug's name]
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const SEEDS = '20000';
const [READER, WRITER, LEAVE, STREAM] = ['reader', 'writer', 'leave', 'joined_stream'].map(
  (name) => `sdp/join/${name}.cc`,
);

// A name, a file in native/, what it says, and what it is made to say.
const BUGS = [
  [
    'an early resize ack',
    'sdp/receive_ring.cc',
    'outdated_ = channel_.posted();',
    'outdated_ = channel_.posted() / 2;',
  ],
  ['a credit off by one', 'sdp/channel.h', 'message.size(), posted_)', 'message.size(), posted_ + 1)'],
  ['a leaked slot', 'sdp/recv_size.cc', 'if (!ring_.large()) tuner_.releaseSlot();', ''],
  ['a buffer that is never refunded', 'sdp/advert_sink.cc', 'account_.refund(buffer.size);', ''],
  ['DisConn ahead of data', 'sdp/send_half.cc', 'State::kEnding && queue_.empty() &&', 'State::kEnding &&'],
  ['a write that overtakes the queue', 'sdp/send_half.cc', 'copied = queue_.empty() ?', 'copied = true ?'],
  [
    'a disconnect with sends in flight',
    'sdp/connection.cc',
    'if (!displaced() && channel_.pair().drained()) {',
    'if (!displaced()) {',
  ],
  ['half a write passing for a whole stream', 'sdp/send_half.cc', 'resets || restOwed_', 'resets'],
  ['a key left after its advert', 'sdp/send_half.cc', '  channel_.rdma()->revoke();\n  sent_', '  sent_'],
  ['a Read from the wrong offset', 'sdp/advert_sink.cc', 'next_.address += length;', ''],
  [
    'a lost wake-up',
    'sdp/connection.cc',
    'channel_.onSendProgress();\n  wake();',
    'channel_.onSendProgress();',
  ],
  ['credit ping-pong', 'sdp/credits.h', 'if (posted <= 3 && lastWasUpdate_) return granted_ == 0;', ''],
  ['a comparison that ignores the wrap', 'sdp/wire.h', 'static_cast<int32_t>(a - b) > 0', 'a > b'],
  ['a window that never closes', 'sdp/receive_ring.cc', 'if (room == 0) return floor;', ''],
  [
    'a queue outside the budget',
    'sdp/send_half.cc',
    'queue_.append(bytes, budget_.growthLimit())',
    'queue_.appendPaidFor(bytes)',
  ],
  [
    'input outside the budget',
    'sdp/inbox.cc',
    'packed_.append(parts_[next_].bytes, limit)',
    'packed_.append(parts_[next_].bytes, 2 * limit)',
  ],
  [
    'a timer that spins',
    'sdp/advert_source.h',
    'state_ == State::kAdvertised ? cancelTimer_.deadline() : kNever',
    'open() ? cancelTimer_.deadline() : kNever',
  ],
  [
    'a timeout counted from a stale clock',
    'sdp/timeout.h',
    'deadline_ = now + length_;',
    'deadline_ = length_ > std::chrono::seconds(10) ? length_ : now + length_;',
  ],
  [
    'a resume that forgets what was in flight',
    'sdp/send_half.cc',
    'queue_.prepend(unconfirmed_);',
    'unconfirmed_.clear();',
  ],
  [
    'a resume that repeats what arrived',
    'sdp/send_half.cc',
    'unconfirmed_.drop(std::min(received, sent_) - confirmed());',
    '',
  ],
  [
    'a resume that loses the DisConn',
    'sdp/send_half.cc',
    'if (state_ == State::kEnded && !gotDisConn) state_ = State::kEnding;',
    '',
  ],
  [
    'a resume that repeats the DisConn',
    'sdp/send_half.cc',
    'State::kEnded && !gotDisConn)',
    'State::kEnded)',
  ],
  ['a resume that reads an advert again', 'sdp/send_half.cc', 'received - std::min(received, sent_)', '0'],
  ['a position without what was read in place', 'sdp/recv_half.cc', 'received_ += bytes.size();', ''],
  ['a position without what was lent', 'sdp/send_half.cc', 'sent_ += source_.done();', ''],
  [
    'a resume that keeps the old message size',
    'sdp/send_half.cc',
    '  size_ = {};\n  size_.start(kSmallBufferSize, false);',
    '',
  ],
  ['a resume that keeps an old resize', 'sdp/recv_half.cc', 'size_.onPathLost();', ''],
  ['no resume for the last bytes', 'sdp/connection.cc', 'peerMayLack || !bothEnded()', '!bothEnded()'],
  [
    'a lost path that the client ignores',
    'sdp/resume/resumable.cc',
    'if (std::exchange(peerLostPath_, false)) leavePath();',
    '',
  ],
  [
    'a pause that never ends',
    'sdp/resume/resumable.cc',
    'if (!pauseLimit_.expired(now)) return {};',
    'if (pauseLimit_.expired(now)) pauseLimit_.restart();\n  if (true) return {};',
  ],
  [
    'a cut taken for a death',
    'sdp/resume/session.cc',
    ': Route::State::kSilent,',
    ': Route::State::kRefusing,',
  ],
  [
    'joining: a run that starts at offset 0',
    WRITER,
    'runStart.store(paths_.kernel.sent(),',
    'runStart.store(0,',
  ],
  ['joining: a run ahead of an unread one', WRITER, 'diverting_ || unreadByPeer() == 0', 'true'],
  [
    'joining: a reader that misses a run',
    READER,
    'paths_.keepError(next);\n  paths_.refresh();',
    'paths_.keepError(next);',
  ],
  [
    'joining: a short read with more to come',
    READER,
    '    done += last;\n',
    '    done += last;\n    break;\n',
  ],
  ['joining: a writer that is paced for good', WRITER, 'paced_ = moved && (', 'paced_ = true || ('],
  ['joining: a death that looks orderly', STREAM, '    noticePeersDeath();\n', ''],
  ['joining: a reset lost with the handshake', STREAM, 'failed && paths_.error == 0', 'failed'],
  [
    'joining: an end that wakes nobody',
    READER,
    'paths_.error != 0 || atAnnouncedEnd();',
    'paths_.error != 0;',
  ],
  ['leaving: a FIN that is not held', WRITER, '(broken_ || unreadByPeer() == 0)) {', 'true) {'],
  [
    'leaving: a peer that is not alerted',
    LEAVE,
    'writer_.stop();\n  paths_.alert();',
    'writer_.stop();\n  paths_.nudge();',
  ],
  ['leaving: bytes in flight are not collected', READER, ' || paths_.kernel.received() < kernelSent', ''],
  ['leaving: a write that overtakes the resend', WRITER, 'owed_.empty() && !paced_', '!paced_'],
  [
    'leaving: what was not resent comes first',
    READER,
    'paths_.kernel.received() + count;',
    'paths_.kernel.received();',
  ],
  [
    'leaving: what a dead peer resent is read twice',
    LEAVE,
    'reader_.onResendUnknown()',
    'reader_.onResent(0)',
  ],
  [
    'leaving: a death with bytes to resend looks orderly',
    WRITER,
    'paths_.kernel.setResetOnClose(true);\n    owed_',
    'owed_',
  ],
  [
    'leaving: a shutdown that looks like a death',
    WRITER,
    '  announceEnd();\n  if (owed_',
    '  if (!stopped_) announceEnd();\n  if (owed_',
  ],
  ...[
    ['a death that never resets', 'sender.cc', '  context_.setResetOnClose(true);\n', ''],
    [
      'a lost path whose bytes are not sent again',
      'sender.cc',
      '  spill();\n  path_ = path;',
      '  path_ = path;',
    ],
    ['a path that never relieves TCP', 'sender.cc', 'if (tcpStalled() && !disConnSent_) catchUp();', ''],
    [
      'a writer that is never woken',
      'framed_stream_run.cc',
      'onWorkDue();\n  owner_.onReadinessChanged();',
      'onWorkDue();',
    ],
    ['a loan that outlasts a close', 'framed_stream.cc', 'pump();\n  endLoan();', 'pump();'],
    [
      'a close that does not wait for TCP',
      'framed_stream.cc',
      'context_.tcp.unacknowledged() > 0;',
      'false;',
    ],
    [
      'an exit that ends a passed socket',
      'framed_stream.cc',
      '|| allInKernel()) return;',
      '|| declined_) return;',
    ],
    ['a mark that a reset hides', 'proof.cc', 'atMark() && context_.tcp.isOver()', 'atMark() && false'],
    [
      'bytes that are both kept and handed back',
      'leave.cc',
      'if (handedBack_) receiver_.held().clear();',
      '',
    ],
  ].map(([name, file, right, wrong]) => [`between hosts: ${name}`, `sdp/framed/${file}`, right, wrong]),
].filter(([name]) => name.includes(process.argv[2] ?? ''));

const root = fileURLToPath(new URL('../../..', import.meta.url));
const copy = mkdtempSync(join(tmpdir(), 'sdp-planted-'));
const cmake = (...args) => execFileSync('cmake', args, { cwd: copy, stdio: ['ignore', 'pipe', 'inherit'] });

function simulatorFor(file) {
  const part = /^sdp\/(join|framed)\//.exec(file)?.[1];
  return part ? `simulate-${part}` : 'simulate';
}

function simulate(simulator) {
  cmake('--build', 'build', '--target', simulator);
  return spawnSync(join(copy, 'build/sim', simulator), ['1', SEEDS], { encoding: 'utf8', timeout: 600_000 });
}

try {
  for (const part of ['native', 'test/native', 'bench/core.cc']) {
    cpSync(join(root, part), join(copy, part), { recursive: true });
  }
  cmake('-S', 'test/native', '-B', 'build', '-G', 'Ninja');
  for (const simulator of new Set(BUGS.map(([, file]) => simulatorFor(file)))) {
    if (simulate(simulator).status !== 0) throw new Error(`${simulator} fails with no bug planted`);
  }

  for (const [name, file, right, wrong] of BUGS) {
    const path = join(copy, 'native', file);
    const source = readFileSync(path, 'utf8');
    if (source.split(right).length !== 2) throw new Error(`${name}: ${file} must say ${right} exactly once`);
    writeFileSync(path, source.replace(right, wrong));
    const finding = /^seed \d+ broke: .*/m.exec(simulate(simulatorFor(file)).stderr)?.[0];
    console.log(`${name}: ${finding ?? 'MISSED'}`);
    if (!finding) process.exitCode = 1;
    writeFileSync(path, source);
  }
} finally {
  rmSync(copy, { recursive: true });
}
