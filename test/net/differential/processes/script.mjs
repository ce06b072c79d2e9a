// Makes a random life for a connection between processes, as a list of steps [side, action, ...arguments].
// It follows what each end may have done so far, and takes only steps whose result on TCP doesn't depend on timing.
import { seeded } from '../../../support/data.cjs';

// Loopback TCP takes this much ahead of a reader that has stalled.
const ROOM = 1_000_000;
const ONE_PACKET = 1000;

class End {
  written = 0;
  /** Bounds on what it has read. */
  leastRead = 0;
  mostRead = 0;
  accepted = true;
  flowing = false;
  flooding = false;
  stopped = false;
  ended = false;
  /** Whether it has read its peer's end or reset. */
  sawEnd = false;
  closed = false;
  died = false;

  constructor(name) {
    this.name = name;
  }

  get backlog() {
    return this.written - this.peer.leastRead;
  }
}

class Script {
  steps = [];
  /** Whether the stream is on SDP: 'yes', 'soon' or 'unknown'. */
  joined = 'soon';
  isReset = false;

  constructor(random) {
    this.random = random;
    this.ends = [new End('client'), new End('server')];
    for (const [index, end] of this.ends.entries()) end.peer = this.ends[1 - index];
  }

  add(end, ...step) {
    this.steps.push([end.name, ...step]);
  }

  size(most = this.random.pick([10, 3000, 3000, 70_000, 400_000])) {
    return 1 + this.random(most);
  }

  open() {
    const [client, server] = this.ends;
    this.add(server, 'listen');
    server.accepted = false;
    if (this.random(3) === 0) this.stop(server);
    this.add(client, 'connect', this.random(3) === 0 ? { fallbackDelay: 0 } : {});
    if (!server.stopped) this.wake(server);
    if (!server.stopped && this.random(4) > 0) this.awaitJoin(client);
  }

  stop(end) {
    end.stopped = true;
    this.add(end, 'signal', 'SIGSTOP');
  }

  wake(end) {
    if (end.stopped) this.add(end, 'signal', 'SIGCONT');
    if (!end.accepted) this.add(end, 'arrival');
    Object.assign(end, { stopped: false, accepted: true });
  }

  awaitJoin(end) {
    if (this.joined !== 'soon' || end.peer.closed || (end.ended && end.peer.ended)) return;
    for (const each of this.ends) this.wake(each);
    for (const each of this.ends) this.add(each, 'joined');
    this.joined = 'yes';
  }

  resume(end) {
    this.wake(end);
    this.add(end, 'resume');
    Object.assign(end, { flowing: true, mostRead: end.peer.written });
    if (end.peer.ended || end.peer.closed) this.awaitEnd(end);
  }

  awaitEnd(end) {
    this.wake(end);
    this.add(end, 'outcome');
    Object.assign(end, { sawEnd: true, leastRead: end.peer.written });
    // Node closes a socket that has failed, or has ended both ways.
    if (end.ended || this.isReset) end.closed = true;
  }

  pause(end) {
    if (end.flowing) this.add(end, 'pause');
    end.flowing = false;
  }

  catchUp(end) {
    const { peer } = end;
    if (end.leastRead === peer.written) return;
    if (peer.flooding) this.wake(peer);
    this.resume(end);
    if (!end.sawEnd) this.add(end, 'readUpTo', peer.written);
    if (peer.flooding) this.add(peer, 'awaitFlood');
    end.leastRead = peer.written;
    peer.flooding = false;
  }

  finishFlood(end) {
    if (end.flooding) this.catchUp(end.peer);
  }

  /** Returns the offset and the size. */
  count(end, size) {
    end.written += size;
    if (end.peer.flowing) end.peer.mostRead = end.written;
    return [end.written - size, size];
  }

  makeRoom(end, size) {
    if (end.flooding || end.backlog + size > ROOM) this.catchUp(end.peer);
    return this.count(end, size);
  }

  write(end, size = this.size()) {
    if (end.ended) return;
    if (end.peer.closed) return this.writeToClosed(end);
    this.add(end, 'write', ...this.makeRoom(end, size), this.random.pick([size, 1 + (size >> 4)]));
  }

  /** The first write draws a reset, and the second fails. */
  writeToClosed(end) {
    // TCP's error depends on whether the FIN is still behind unread bytes. And nothing in shared memory tells of a
    // death, so writes succeed until the process has heard of it.
    if ((end.peer.died || end.peer.backlog > 0) && !end.sawEnd) this.resume(end);
    if (end.closed) return;
    for (let i = 0; i < 2; i++) this.add(end, 'write', ...this.count(end, 100), 100);
    end.closed = true;
  }

  flood(end) {
    if (end.ended || end.peer.closed) return;
    this.finishFlood(end);
    this.add(end, 'flood', ...this.count(end, this.size(12_000_000)), 2000 + this.size(300_000));
    end.flooding = true;
  }

  readPart(end, action, ...args) {
    const unread = end.peer.written - end.mostRead;
    if (unread === 0 || this.isReset) return;
    if (end.peer.flooding) this.wake(end.peer);
    const size = this.size(Math.min(unread, ROOM));
    this.add(end, action, size, ...args);
    end.leastRead += size;
    end.mostRead += size;
  }

  /** Leaving needs the peer's background thread, so a stopped peer goes on a moment after that has begun. */
  prepareToLeave(end) {
    const { peer } = end;
    this.finishFlood(end);
    if (peer.stopped) this.add(peer, 'continueAfter', this.random(20));
    else if (!peer.closed && this.random(4) === 0) this.add(peer, 'block', this.random(20));
    peer.stopped = false;
    if (!peer.accepted) this.joined = 'unknown';
  }

  useChild(end) {
    const isSync = this.random(2) === 0;
    const writes = end.peer.written === end.mostRead || this.random(2) === 0;
    if (writes && (end.ended || end.peer.closed)) return;
    const range = writes && this.makeRoom(end, this.size());
    this.prepareToLeave(end);
    if (writes) this.add(end, 'writeInChild', ...range, isSync);
    else this.readPart(end, 'readInChild', isSync);
    this.joined = 'unknown';
  }

  handOver(end) {
    const { random } = this;
    const keepOpen = random(4) === 0;
    const lastWrite = keepOpen && !end.ended && !end.peer.closed && this.makeRoom(end, this.size());
    this.prepareToLeave(end);
    const plain = random(4) === 0;
    const death = random(12) === 0 && random.pick(['exit', 'SIGKILL']);
    this.add(end, 'handOver', { plain, keepOpen, lastWrite, death });
    Object.assign(end, { flowing: false, sawEnd: false });
    this.joined = this.joined === 'yes' && !plain ? 'soon' : 'unknown';
  }

  handOverBoth(end) {
    if (end.peer.closed) return;
    for (const each of this.ends) {
      this.wake(each);
      this.finishFlood(each);
    }
    if (this.ends.some((each) => each.closed)) return;
    const how = () => ({ plain: this.random(4) === 0 });
    this.add(end, 'handOverBoth', how(), how());
    for (const each of this.ends) Object.assign(each, { flowing: false, sawEnd: false });
    this.joined = 'unknown';
  }

  end(end) {
    if (end.ended || this.isReset) return;
    this.finishFlood(end);
    this.add(end, 'end');
    end.ended = true;
    if (end.sawEnd) end.closed = true;
    if (end.peer.flowing && !end.peer.closed) this.awaitEnd(end.peer);
  }

  close(end) {
    const { peer } = end;
    for (const each of this.ends) this.finishFlood(each);
    const how = this.random.pick(['destroy', 'destroy', 'resetAndDestroy', 'exit', 'SIGTERM', 'SIGKILL']);
    const dies = how.startsWith('SIG') || how === 'exit';
    const leavesUnread = !peer.closed && !peer.ended && this.random(3) === 0;
    const resets = leavesUnread || how === 'resetAndDestroy';
    // A reset discards whatever the kernel has yet to send.
    if (resets && !peer.closed) this.catchUp(peer);
    if (leavesUnread) {
      this.pause(end);
      this.wake(peer);
      this.write(peer, this.size(ONE_PACKET));
    } else this.catchUp(end);
    if (end.closed) return;
    // libuv takes a reset for an end if it meets that together with the last bytes. A death with bytes unread in
    // shared memory is always reported as a reset.
    if (resets && !dies && !end.ended && !peer.closed && this.random(2) === 0) {
      this.wake(peer);
      this.pause(peer);
      this.add(end, 'write', ...this.count(end, this.size(ONE_PACKET)), ONE_PACKET);
    }
    this.add(end, dies ? 'die' : 'close', how);
    Object.assign(end, { closed: true, died: dies });
    this.isReset = resets;
    if (peer.flowing && !peer.closed && !peer.sawEnd) this.awaitEnd(peer);
  }

  finish() {
    for (const end of this.ends) {
      if (!end.closed) this.wake(end);
    }
    for (const end of this.ends) if (!end.closed) this.end(end);
    for (const end of this.ends) if (!end.closed) this.resume(end);
  }
}

const ACTIONS = [
  [10, (script, end) => script.write(end)],
  [2, (script, end) => script.flood(end)],
  [2, (script, end) => script.resume(end)],
  [2, (script, end) => script.pause(end)],
  [1, (script, end) => script.catchUp(end)],
  [3, (script, end) => script.readPart(end, 'readDescriptor')],
  [5, (script, end) => script.awaitJoin(end)],
  [4, (script, end) => script.handOver(end)],
  [1, (script, end) => script.handOverBoth(end)],
  [1, (script, end) => script.useChild(end)],
  [1, (script, end) => script.stop(end)],
  [1, (script, end) => script.end(end)],
  [1, (script, end) => script.close(end)],
].flatMap(([weight, act]) => Array(weight).fill(act));

export function makeScript(seed) {
  const random = seeded(seed);
  const script = new Script(random);
  script.open();
  for (let left = 4 + random(20); left > 0; left--) {
    const open = script.ends.filter((end) => !end.closed);
    if (open.length === 0) break;
    const running = open.filter((end) => !end.stopped);
    const end = random.pick(running.length > 0 && random(4) > 0 ? running : open);
    script.wake(end);
    random.pick(ACTIONS)(script, end);
  }
  script.finish();
  return script.steps;
}
