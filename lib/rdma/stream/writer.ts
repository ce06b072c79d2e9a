// A socket's writes, on their way to the addon. The addon decides when a write is taken, must wait or has failed
// (native/sdp/send_half.h). This only holds what it has not taken yet, and Node's requests that wait behind that.
//
// Text is encoded on the stage, which all sockets share, and small writes are copied there. The first few of a turn leave at once. The rest of
// a burst form a batch, which leaves when the stage is full or the tick ends, in one native call and one message.
import { AsyncResource } from 'node:async_hooks';
import { native, stage, stageLength, turn } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import type { WriteCallback } from '../node-internals.js';
import type { Owner } from './owner.js';

// A new connection has credit for no more messages than this, so nothing is batched that could have gone.
const WRITES_BEFORE_BATCH = 4;
const LARGEST_STAGED = 8 * 1024;
const BATCH_SIZE = 64 * 1024;
const MAX_BYTES_PER_CHARACTER = 3;
const LONGEST_CHARACTER = 4;
// Where they do, an atomic store adds nothing but its cost, a tenth of a small write's.
const STORES_STAY_IN_ORDER = process.arch === 'x64';

enum Status {
  Ready,
  Batching,
  /** For Event.WriteReady. */
  Waiting,
}

let stageOwner: Writer | undefined;
let staged = 0;
let flushScheduled = false;

const statusAfter = (taken: number, offered: number): number =>
  taken < 0 ? taken : taken < offered ? Status.Waiting : Status.Ready;

function flushAtEndOfTick(): void {
  flushScheduled = false;
  stageOwner?.flush();
}

/** One of Node's requests, to be finished once all before it has been taken. */
class Request {
  constructor(
    readonly wrap: object,
    readonly isShutdown: boolean,
  ) {}
}

/**
 * A socket's own write that waits. A request of Node's costs more than sending 64 KiB does, so one is made, by
 * `viaNode`, only if the write fails or is cancelled. Its outcome is then exactly TCP's.
 */
class WaitingWrite extends AsyncResource {
  constructor(
    readonly callback: WriteCallback,
    readonly viaNode: () => void,
  ) {
    super('WRITEWRAP', { requireManualDestroy: true });
  }

  finish(succeeded: boolean): void {
    if (succeeded) this.runInAsyncScope(this.callback, null, null);
    else this.runInAsyncScope(this.viaNode);
    this.emitDestroy();
  }
}

export class Writer {
  bytesWritten = 0;
  /** The addon's last answer: a Status, or a negative errno. */
  private status: number = Status.Ready;
  /** Empty unless the status is Waiting. */
  private backlog: (Uint8Array | Request | WaitingWrite)[] = [];
  /** How much of the backlog's first buffer has been taken. */
  private offset = 0;
  /** A write that was taken at once, whose request Node allows to be finished only later. */
  private deferred: object | undefined;
  private lastTurn = 0;
  private burst = 0;
  private readonly largestStaged: number;
  private readonly longestStagedText: number;

  /** A `zeroCopyThreshold` of 0 is none. */
  constructor(
    private readonly id: number,
    private readonly owner: Owner,
    zeroCopyThreshold: number,
  ) {
    this.largestStaged = Math.min(LARGEST_STAGED, zeroCopyThreshold || LARGEST_STAGED);
    this.longestStagedText = Math.min(stage.length, zeroCopyThreshold || stage.length);
  }

  get queuedBytes(): number {
    return this.backlog.reduce((sum, item) => sum + ('length' in item ? item.length : 0), -this.offset);
  }

  private get accepting(): boolean {
    return this.status === Status.Ready || this.status === Status.Batching;
  }

  /** Adds a piece to the write that commit() ends. */
  append(chunk: Uint8Array | string, encoding: string): void {
    const isText = typeof chunk === 'string';
    const isSmall = chunk.length <= this.largestStaged;
    const mayOverflow = staged + chunk.length * (isText ? MAX_BYTES_PER_CHARACTER : 1) > BATCH_SIZE;
    if (stageOwner !== this || !isSmall || mayOverflow) stageOwner?.flush();

    if (isText && chunk.length <= this.longestStagedText && this.accepting) {
      const size = stage.write(chunk, staged, encoding as BufferEncoding);
      // A long one may turn out not to fit.
      if (staged + size <= stage.length - LONGEST_CHARACTER) {
        this.onStaged(size);
        return;
      }
    }
    if (isText || !isSmall || !this.accepting) {
      this.appendUnstaged(isText ? Buffer.from(chunk, encoding as BufferEncoding) : chunk);
    } else {
      stage.set(chunk, staged);
      this.onStaged(chunk.length);
    }
  }

  private onStaged(size: number): void {
    stageOwner = this;
    staged += size;
    this.bytesWritten += size;
  }

  private appendUnstaged(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.bytesWritten += bytes.length;
    if (this.accepting) this.offer(bytes);
    if (this.status === Status.Waiting) this.backlog.push(bytes);
  }

  /** True if the write is complete. Otherwise it ends through enqueue(), as a request. */
  commit(): boolean {
    if (this.status === Status.Batching) {
      // The background thread sends this much, should the program block before the tick ends.
      if (STORES_STAY_IN_ORDER) stageLength[0] = staged;
      else Atomics.store(stageLength, 0, staged);
      return true;
    }
    if (stageOwner === this) {
      const isSmall = staged <= LARGEST_STAGED;
      this.flush();
      if (this.lastTurn !== turn[0]) this.burst = 0;
      this.lastTurn = turn[0] as number;
      if (++this.burst >= WRITES_BEFORE_BATCH && isSmall && this.status === Status.Ready) this.beginBatch();
    }
    return this.accepting;
  }

  private beginBatch(): void {
    if (native.beginBatch(this.id, BATCH_SIZE) !== 1) return;
    this.status = Status.Batching;
    stageOwner = this;
    if (!flushScheduled) process.nextTick(flushAtEndOfTick);
    flushScheduled = true;
  }

  /** Empties the stage and gives it up, if this writer has it. */
  flush(): void {
    if (stageOwner !== this) return;
    const size = staged;
    staged = 0;
    stageOwner = undefined;
    if (this.status === Status.Batching) {
      this.status = native.endBatch(this.id, size);
    } else {
      const taken = native.writeStage(this.id, size);
      this.status = statusAfter(taken, size);
      if (this.status === Status.Waiting) this.backlog.push(Buffer.copyBytesFrom(stage, taken, size - taken));
    }
  }

  private offer(bytes: Uint8Array): void {
    const taken = native.write(this.id, bytes, this.offset);
    this.status = statusAfter(taken, bytes.length - this.offset);
    this.offset = this.status === Status.Waiting ? this.offset + taken : 0;
  }

  /** For a socket's write that commit() has not completed. */
  finishLater(callback: WriteCallback, viaNode: () => void): void {
    if (this.status === Status.Waiting) this.backlog.push(new WaitingWrite(callback, viaNode));
    else viaNode();
  }

  /** Returns an errno if the write has failed. Otherwise its request is finished later, never from in here. */
  enqueue(wrap: object): number {
    if (this.status < 0) return this.status;
    if (this.status === Status.Waiting) {
      this.backlog.push(new Request(wrap, false));
    } else {
      this.deferred = wrap;
      native.defer(this.id);
    }
    return 0;
  }

  finishDeferred(): void {
    const wrap = this.deferred;
    this.deferred = undefined;
    if (wrap) this.owner.finishWrite(wrap, 0);
  }

  shutDown(wrap: object): void {
    this.flush();
    this.backlog.push(new Request(wrap, true));
    if (this.status !== Status.Waiting) this.end();
  }

  private end(): void {
    native.end(this.id);
    this.status = Status.Waiting;
  }

  /** Whether the wait is that of a shutdown. */
  get ending(): boolean {
    const first = this.backlog[0];
    return first instanceof Request && first.isShutdown && this.status === Status.Waiting;
  }

  /** The addon's wait is over, with 0 or an errno. */
  resume(result: number): void {
    const shutdown = this.ending ? (this.backlog.shift() as Request) : undefined;
    this.status = shutdown ? result || errno('EPIPE') : result;
    const written: [Request | WaitingWrite, status: number][] = [];
    let done = 0;
    for (const next of this.backlog) {
      if ('length' in next) {
        if (this.accepting) this.offer(next);
      } else if (next instanceof Request && next.isShutdown) {
        this.end();
      } else {
        written.push([next, this.status]);
      }
      if (this.status === Status.Waiting) break;
      done++;
    }
    this.backlog.splice(0, done);
    // Only now, since a callback may write again.
    for (const [write, status] of written) {
      if (write instanceof Request) this.owner.finishWrite(write.wrap, status);
      else write.finish(status === 0);
    }
    if (shutdown) this.owner.finishShutdown(shutdown.wrap, result);
  }

  /** Stops writing, just before the stream is closed. True if that leaves bytes behind. */
  stop(): boolean {
    this.flush();
    const own = this.backlog.findIndex((item) => item instanceof WaitingWrite);
    if (own >= 0) (this.backlog.splice(own, 1)[0] as WaitingWrite).finish(false);
    const heldUp = this.status === Status.Waiting && (this.owner.socket.writableBuffer?.length ?? 0) > 0;
    const truncated = heldUp || this.queuedBytes > 0 || this.status === errno('EFAULT');
    this.status = errno('EBADF');
    return truncated;
  }

  cancel(): void {
    for (const item of this.backlog.splice(0)) {
      if (!(item instanceof Request)) continue;
      if (item.isShutdown) this.owner.finishShutdown(item.wrap, errno('ECANCELED'));
      else this.owner.finishWrite(item.wrap, errno('ECANCELED'));
    }
  }
}
