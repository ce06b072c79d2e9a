// A socket's writes, on their way to the addon.
//
// Small ones are copied to the stage, which all sockets share. The first few of a turn leave at once. The rest of a
// burst wait there until the stage is full or the tick ends, and then share one native call and one message.
import { native, stage, turn } from '../binding.js';
import { errno } from '../errors.js';
import type { SdpHandle } from './handle.js';

// A new connection has credit for no more messages than this, so nothing is held back that could have gone.
const UNHELD_WRITES = 4;
const LARGEST_STAGED = 8 * 1024;
const MAX_BYTES_PER_CHARACTER = 3;

let stageOwner: Writer | undefined;
let staged = 0;
let flushScheduled = false;
let exiting = false;

function flushAtEndOfTick(): void {
  flushScheduled = false;
  stageOwner?.flush(false);
}

process.on('exit', () => {
  exiting = true;
  stageOwner?.flush(false);
});

/** One of Node's requests, to be finished once all before it has been taken. */
class Request {
  constructor(
    readonly wrap: object,
    readonly isShutdown: boolean,
  ) {}
}

export class Writer {
  bytesWritten = 0;
  private backlog: (Uint8Array | Request)[] = [];
  private offset = 0;
  /** Whether an event of the addon's is awaited before the backlog moves. */
  private waiting = false;
  private error = 0;
  private holding = false;
  private lastTurn = 0;
  private burst = 0;
  private readonly largestStaged: number;

  constructor(private readonly handle: SdpHandle) {
    const lendsAbove = handle.transport === 'rdma' ? handle.settings.options.zeroCopyThreshold : 0;
    this.largestStaged = Math.min(LARGEST_STAGED, lendsAbove || LARGEST_STAGED);
  }

  get queuedBytes(): number {
    return this.backlog.reduce(
      (sum, item) => sum + (item instanceof Request ? 0 : item.length),
      -this.offset,
    );
  }

  /** Adds a piece to the write that commit() ends. */
  append(chunk: Uint8Array | string, encoding: string): void {
    const isText = typeof chunk === 'string';
    if (chunk.length > this.largestStaged || this.waiting || this.error !== 0) {
      this.appendUnstaged(isText ? Buffer.from(chunk, encoding as BufferEncoding) : chunk);
      return;
    }
    if (stageOwner !== this) stageOwner?.flush(false);
    else if (staged + chunk.length * (isText ? MAX_BYTES_PER_CHARACTER : 1) > stage.length)
      this.flush(this.holding);
    stageOwner = this;
    let size = chunk.length;
    if (isText) size = stage.write(chunk, staged, encoding as BufferEncoding);
    else stage.set(chunk, staged);
    staged += size;
    this.bytesWritten += size;
  }

  private appendUnstaged(bytes: Uint8Array): void {
    this.bytesWritten += bytes.length;
    if (stageOwner === this) this.flush(false);
    if (this.error === 0 && (this.waiting || !this.offer(bytes))) this.backlog.push(bytes);
  }

  /** True if the write is complete. Otherwise it ends through enqueue(), as a request. */
  commit(): boolean {
    if (this.holding) return true;
    if (stageOwner === this) {
      if (this.lastTurn !== turn[0]) this.burst = 0;
      this.lastTurn = turn[0] as number;
      if (this.flush(++this.burst >= UNHELD_WRITES && !exiting)) this.awaitWritable();
    }
    return !this.waiting && this.error === 0;
  }

  /** Empties the stage, which it must own. True if the addon has more than enough queued. */
  flush(hold: boolean): boolean {
    const status = native.pushStage(this.handle.id, staged, hold);
    staged = 0;
    if (status < 0) this.error = status;
    this.holding = hold && status === 0;
    if (hold && status > 0) native.pushStage(this.handle.id, 0, false);
    if (!this.holding) {
      stageOwner = undefined;
    } else if (!flushScheduled) {
      flushScheduled = true;
      process.nextTick(flushAtEndOfTick);
    }
    return status > 0;
  }

  private awaitWritable(): void {
    this.waiting = true;
    native.awaitWritable(this.handle.id);
  }

  /** False if the rest of `bytes` must wait. */
  private offer(bytes: Uint8Array): boolean {
    const taken = native.write(this.handle.id, bytes, this.offset);
    if (taken < 0) this.error = taken;
    this.waiting = taken >= 0 && this.offset + taken < bytes.length;
    this.offset = this.waiting ? this.offset + taken : 0;
    return !this.waiting;
  }

  /** Returns an errno if a write has failed already. Otherwise the request is finished later, never from in here. */
  enqueue(wrap: object, isShutdown: boolean): number {
    if (stageOwner === this) this.flush(false);
    if (this.error !== 0 && !isShutdown) return this.error;
    this.backlog.push(new Request(wrap, isShutdown));
    if (this.waiting) return 0;
    if (isShutdown) native.shutDown(this.handle.id);
    else native.ping(this.handle.id);
    this.waiting = true;
    return 0;
  }

  /** The addon can take more. */
  resume(): void {
    this.waiting = false;
    const finished: object[] = [];
    for (let next = this.backlog[0]; next; next = this.backlog[0]) {
      if (!(next instanceof Request)) {
        if (this.error === 0 && !this.offer(next)) break;
      } else if (next.isShutdown) {
        native.shutDown(this.handle.id);
        this.waiting = true;
        break;
      } else {
        finished.push(next.wrap);
      }
      this.backlog.shift();
    }
    // Only now, since a callback may write again.
    for (const wrap of finished) this.handle.finishWrite(wrap, this.error);
  }

  onShutDown(status: number): void {
    const { wrap } = this.backlog.shift() as Request;
    this.error ||= errno('EPIPE');
    this.resume();
    this.handle.finishShutdown(wrap, status);
  }

  /** Call just before the addon closes the stream. */
  settle(): void {
    if (stageOwner === this) this.flush(false);
    // Bytes will be left behind, so the peer must not see an orderly end.
    const heldUp = this.waiting && (this.handle.socket.writableBuffer?.length ?? 0) > 0;
    if (heldUp || this.queuedBytes > 0) native.pushStage(this.handle.id, 0, true);
    this.error = errno('EBADF');
  }

  cancel(): void {
    for (const item of this.backlog.splice(0)) {
      if (!(item instanceof Request)) continue;
      if (item.isShutdown) this.handle.finishShutdown(item.wrap, errno('ECANCELED'));
      else this.handle.finishWrite(item.wrap, errno('ECANCELED'));
    }
  }
}
