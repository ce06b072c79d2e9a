// holder.cjs CONTROL: holds one end of a connection at a time, and does with it what the test says on that socket.
const { fork, spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, readSync } = require('node:fs');
const net = require('node:net');
const { createInterface } = require('node:readline');
const { blockFor, blockUntil } = require('../../../support/block.cjs');
const { pattern, patternChecker } = require('../../../support/data.cjs');
const { sleep, until } = require('../../../support/wait.cjs');

const children = new Map();
let server;
let socket;
let check;
let outcome;
let bytesSent = 0;
let onChange = () => {};

async function waitFor(condition) {
  while (!condition()) await new Promise((resolve) => (onChange = resolve));
}

/** Node reads ahead of a paused socket, and would lose those bytes in a hand-over. So the handle itself is stopped. */
function hold(arrived, bytesRead = 0) {
  socket = Object.assign(arrived, { allowHalfOpen: true });
  check = Object.assign(patternChecker(), { bytes: bytesRead });
  outcome = undefined;
  const finish = (how) => {
    if (socket === arrived) outcome ??= how;
    onChange();
  };
  socket.on('data', (chunk) => onChange(check(chunk)));
  socket.on('end', () => finish('end')).on('error', ({ code }) => finish(code));
  socket.setNoDelay()._handle.readStop();
  socket._handle.reading = true;
  onChange();
}

const onMessage = (bytesRead, arrived) => hold(arrived, bytesRead);

/** Runs a program with the socket as its standard input or output, and gives its other output. */
async function runOnSocket(isSync, [program, ...args], stdio, input) {
  let output;
  if (isSync) output = spawnSync(program, args, { stdio, input, maxBuffer: Infinity }).stdout;
  else {
    const child = spawn(program, args, { stdio });
    child.stdin?.end(input);
    const [chunks] = await Promise.all([child.stdout?.toArray(), once(child, 'close')]);
    output = Buffer.concat(chunks ?? []);
  }
  // The child has made it a blocking socket, for all who hold it.
  socket._handle.setBlocking(false);
  return output;
}

const commands = {
  async listen() {
    server = net.createServer((accepted) => hold(accepted));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return server.address().port;
  },
  async connect(port, sdp) {
    const connecting = net.connect({ port, host: '127.0.0.1', sdp });
    await once(connecting, 'connect');
    hold(connecting);
  },
  async arrival() {
    await waitFor(() => socket);
    if (server?.listening) server.close();
  },
  fork(execArgv) {
    const child = fork(__filename, process.argv.slice(2), { execArgv }).on('message', onMessage);
    children.set(child.pid, child);
    return child.pid;
  },
  async send(pid, keepOpen) {
    const sent = socket;
    sent._handle.readStop();
    if (!keepOpen) socket = undefined;
    const handle = sent._handle;
    await new Promise((done) => (children.get(pid) ?? process).send(check.bytes, sent, { keepOpen }, done));
    // Node closes its descriptor only when the receiver has answered.
    while (!keepOpen && handle.fd >= 0) await sleep(1);
  },
  async write(offset, size, piece) {
    for (let at = 0; at < size; at += piece) {
      const bytes = pattern(Math.min(piece, size - at), offset + at);
      const error = await new Promise((done) => socket.write(bytes, done));
      if (error) return error.code;
    }
    return 'written';
  },
  async writeInChild(offset, size, isSync) {
    await runOnSocket(isSync, ['cat'], ['pipe', socket._handle.fd, 'inherit'], pattern(size, offset));
  },
  resume: () => void (outcome ?? socket._handle.readStart()),
  pause: () => void socket._handle?.readStop(),
  async readUpTo(total) {
    await waitFor(() => check.bytes >= total || outcome);
    return check.bytes;
  },
  async readDescriptor(size) {
    for (const total = check.bytes + size; check.bytes < total; ) {
      const buffer = Buffer.alloc(total - check.bytes);
      try {
        const count = readSync(socket._handle.fd, buffer);
        if (count === 0) return 'end';
        check(buffer.subarray(0, count));
      } catch ({ code, message }) {
        if (code !== 'EAGAIN') return code ?? message;
        await sleep(1);
      }
    }
    return size;
  },
  async readInChild(size, isSync) {
    const bytes = await runOnSocket(isSync, ['head', '-c', size], [socket._handle.fd, 'pipe', 'inherit']);
    check(bytes);
    return bytes.length;
  },
  async outcome() {
    await waitFor(() => outcome);
    return [check.bytes, outcome];
  },
  end: () => new Promise((done) => socket.end((error) => done(error?.code ?? 'finished'))),
  async close(method = 'destroy') {
    const closing = socket;
    socket = undefined;
    if (closing && !closing.destroyed) await once(closing[method](), 'close');
  },
  block: blockFor,
  blockUntilExists: (file) => void setImmediate(blockUntil, () => existsSync(file)),
  transport: () => [socket.transport, socket.fallbackReason?.code],
  exit: () => process.exit(),
  joined: () => until(() => socket.transport === 'shm', 10_000),
  takeBytesSentOnSdp() {
    const before = bytesSent;
    if (process.execArgv.length > 0) bytesSent = require('sdp-net').stats().bytesSent;
    return bytesSent - before;
  },
};

process.on('message', onMessage);
const control = net.connect(`\0${process.argv[2]}`).on('error', () => {});
const say = (message) => control.write(`${JSON.stringify(message)}\n`);
say(process.pid);
control.on('close', () => process.exit());
createInterface({ input: control }).on('line', async (line) => {
  const [id, name, ...args] = JSON.parse(line);
  try {
    say([id, await commands[name](...args)]);
  } catch (error) {
    say([id, `threw ${error.message}`]);
  }
});
