// The bytes that a benchmark sends. Neighbouring writes differ, so a lost, repeated or reordered one is noticed.

const SMALLEST_PERIOD = 64 * 1024;

export class Pattern {
  /** Written in turn, over and over. */
  readonly writes: Buffer[];
  private readonly period: Buffer;
  private offset = 0;

  constructor(size: number) {
    const count = Math.max(3, Math.ceil(SMALLEST_PERIOD / size) | 1);
    const words = new Uint32Array(Math.ceil((count * size) / 4));
    for (let i = 0; i < words.length; i++) words[i] = Math.imul(i + 1, 0x9e3779b1);
    this.period = Buffer.from(words.buffer, 0, count * size);
    this.writes = Array.from({ length: count }, (_, i) => this.period.subarray(i * size, (i + 1) * size));
  }

  /** Whether every one of the first `size` bytes is what comes next. */
  continuesWith(bytes: Buffer, size: number): boolean {
    for (let done = 0; done < size; ) {
      const count = Math.min(size - done, this.period.length - this.offset);
      if (bytes.compare(this.period, this.offset, this.offset + count, done, done + count) !== 0)
        return false;
      done += count;
      this.offset = (this.offset + count) % this.period.length;
    }
    return true;
  }
}
