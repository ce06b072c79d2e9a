import { EventEmitter, once } from 'node:events';

/** A process that a Host has started. It emits 'stdout' and 'stderr' with text as that comes. */
export class Child extends EventEmitter {
  pid;
  stdout = '';
  stderr = '';
  #label;
  #request;
  #messageFd;
  #partialLine = '';
  #messages = [];
  #result;
  #exit;

  /** Messages are the JSON lines of `messageFd`: 1 for a command, 3 for a function. */
  constructor(label, request, messageFd) {
    super();
    this.#label = label;
    this.#request = request;
    this.#messageFd = messageFd;
  }

  /** Takes news of the process: its id, some output, or its end. */
  handle({ pid, fd, text, done }) {
    this.pid ??= pid;
    this.#exit ??= done;
    if (fd === 1 || fd === 2) {
      const stream = fd === 1 ? 'stdout' : 'stderr';
      this[stream] += text;
      this.emit(stream, text);
    }
    if (fd === this.#messageFd) {
      const lines = (this.#partialLine + text).split('\n');
      this.#partialLine = lines.pop();
      for (const line of lines) this.#takeLine(line);
    }
    this.emit('change');
  }

  #takeLine(line) {
    let value;
    try {
      value = JSON.parse(line);
    } catch {
      return; // Ordinary output.
    }
    if (this.#messageFd === 1) this.#messages.push(value);
    else if ('result' in value) this.#result = value.result;
    else if ('message' in value) this.#messages.push(value.message);
  }

  #failure(what) {
    const { status, signal } = this.#exit;
    return new Error(`${this.#label} ${what} (${signal ?? `status ${status}`})\n${this.output}`);
  }

  async #until(condition, what) {
    while (!condition()) {
      if (this.#exit) throw this.#failure(`ended before ${what}`);
      await once(this, 'change');
    }
  }

  get output() {
    return this.stdout + this.stderr;
  }

  /** The process's label and last output, for the report of a failed test. */
  describe() {
    return `--- ${this.#label}\n${this.output.slice(-4000)}`;
  }

  /** The next message. Rejects if the process ends without one. */
  async next() {
    // Another caller may have been woken for the same message.
    while (this.#messages.length === 0)
      await this.#until(() => this.#messages.length > 0, 'its next message');
    return this.#messages.shift();
  }

  /** Waits until the output matches `pattern`, and returns the match. */
  async printed(pattern) {
    await this.#until(() => this.output.match(pattern), `printing ${pattern}`);
    return this.output.match(pattern);
  }

  /** Waits for the end, whatever it is. `messages` are those that `next` has not taken. */
  async exit() {
    await this.#until(() => this.#exit);
    return { ...this.#exit, stdout: this.stdout, stderr: this.stderr, messages: this.#messages };
  }

  /** Waits for status 0, or rejects. Returns a function's return value, or a command's standard output. */
  async result() {
    if ((await this.exit()).status !== 0) throw this.#failure('failed');
    return this.#messageFd === 1 ? this.stdout : this.#result;
  }

  /** Sends a JSON line to standard input, where a function's `receive` finds it. */
  send(message) {
    this.write(`${JSON.stringify(message ?? null)}\n`);
  }

  write(data) {
    this.#request({ type: 'write', base64: Buffer.from(data).toString('base64') });
  }

  end(data) {
    if (data !== undefined) this.write(data);
    this.#request({ type: 'end' });
  }

  /** Signals the process and its group. */
  kill(signal = 'SIGTERM') {
    this.#request({ type: 'kill', signal });
  }
}
