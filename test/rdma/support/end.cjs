// One socket on a host. It sends a known stream, checks what it receives, and records what happens to it.
const { createHash } = require('node:crypto');
const { EventEmitter, once } = require('node:events');

// A prime, so that bytes moved by a whole number of messages don't pass for the right ones.
const PERIOD = 1_000_003;
const cycle = createHash('shake128', { outputLength: PERIOD }).digest();
let pattern = Buffer.alloc(2 * PERIOD, cycle);

function slice(offset, size) {
  if (pattern.length < PERIOD + size) pattern = Buffer.alloc(PERIOD + size, cycle);
  return pattern.subarray(offset % PERIOD, (offset % PERIOD) + size);
}

const describeError = (error) => ({ ...error, message: error.message });

class End {
  static open = new Set();
  #changes = new EventEmitter().setMaxListeners(0);
  #began = performance.now();
  #hashes;
  #shift;
  /** Each 'transportchange', as 'FROM>TO'. */
  moves = [];
  #facts = { events: [], sent: 0, received: 0, intact: true, pendingWrites: 0, failedWrites: 0 };

  /** The stream starts `shift` bytes into the pattern. `beneath` is the socket under a TLS one. */
  constructor(socket, { hash = false, paused = false, echo = false, shift = 0, beneath = socket } = {}) {
    this.socket = socket;
    this.beneath = beneath;
    this.#shift = shift;
    End.open.add(this);
    if (hash) this.#hashes = { sent: createHash('sha256'), received: createHash('sha256') };
    if (paused) socket.pause();
    socket.on('data', (chunk) => this.#check(chunk));
    if (echo) socket.pipe(socket);
    if (!socket.connecting) this.#noteConnection();
    socket.on('connect', () => this.#noteConnection());
    socket.on('error', (error) => {
      this.#facts.error = describeError(error);
      this.#facts.took ??= performance.now() - this.#began;
    });
    socket.on('transportchange', ({ from, to }) => {
      this.moves.push(`${from}>${to}`);
      this.#changes.emit('change');
    });
    socket.on('close', () => End.open.delete(this));
    for (const event of ['connect', 'end', 'timeout', 'error', 'close']) {
      socket.on(event, () => {
        this.#facts.events.push(event);
        this.#changes.emit('change');
      });
    }
  }

  #noteConnection() {
    const { transport, fallbackReason, localAddress, localPort, remoteAddress, remotePort } = this.beneath;
    Object.assign(this.#facts, {
      transport,
      fallbackReason,
      local: { address: localAddress, port: localPort },
      remote: { address: remoteAddress, port: remotePort },
      took: performance.now() - this.#began,
    });
  }

  #check(chunk) {
    this.#facts.intact &&= chunk.equals(slice(this.#shift + this.#facts.received, chunk.length));
    this.#facts.received += chunk.length;
    this.#hashes?.received.update(chunk);
    this.#changes.emit('change');
  }

  async #until(condition) {
    while (!condition() && !this.#facts.events.includes('close')) await once(this.#changes, 'change');
    return this.state();
  }

  state() {
    const digest = (name) => this.#hashes?.[name].copy().digest('hex');
    const { readableLength, writableLength } = this.socket;
    const hashes = { sentHash: digest('sent'), receivedHash: digest('received') };
    const sdp = this.beneath.sdpInfo?.();
    return { ...this.#facts, ...hashes, moves: this.moves, readableLength, writableLength, sdp };
  }

  // Each of these gives the state once its moment has come, or once the socket has closed.

  ready() {
    return this.#until(() => !this.socket.connecting && !this.socket.destroyed);
  }

  /** From then on it counts as having begun on RDMA. */
  async joined() {
    await this.#until(() => this.beneath.transport === 'rdma');
    this.moves.length = 0;
    this.#noteConnection();
    return this.state();
  }

  received(bytes) {
    return this.#until(() => this.#facts.received >= bytes);
  }

  moved(times = 1) {
    return this.#until(() => this.moves.length >= times);
  }

  closed() {
    return this.#until(() => false);
  }

  /** Starts to send `bytes` more, heeding back-pressure unless `eager`. Writes take the `sizes` in turn. */
  send(bytes, { sizes = [65536], end = false, eager = false } = {}) {
    const facts = this.#facts;
    const last = facts.sent + bytes;
    let writes = 0;
    const onWritten = (error) => {
      facts.pendingWrites--;
      if (error) facts.failedWrites++;
    };
    const pump = () => {
      while (facts.sent < last && !this.socket.destroyed) {
        const chunk = slice(
          this.#shift + facts.sent,
          Math.min(sizes[writes++ % sizes.length], last - facts.sent),
        );
        facts.sent += chunk.length;
        facts.pendingWrites++;
        this.#hashes?.sent.update(chunk);
        if (!this.socket.write(chunk, onWritten) && !eager) return this.socket.once('drain', pump);
      }
      if (end) this.socket.end();
    };
    pump();
  }

  /** Calls a method of the socket's. */
  call(method, ...args) {
    this.socket[method](...args);
  }
}

module.exports = { End, describeError };
