// Runs a script over one implementation of net, and returns all that its two ends could observe.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';
import { pattern } from '../../support/data.cjs';
import { watchForRaces } from './races.mjs';

const EVENTS = ['connect', 'ready', 'end', 'finish', 'drain', 'error', 'close'];
const STATE = [
  'readyState',
  'pending',
  'destroyed',
  'bytesRead',
  'readableLength',
  'readableEnded',
  'writableLength',
  'writableFinished',
  'localFamily',
];

const show = (value) =>
  value instanceof Error ? `${value.name} ${value.code} ${value.errno} ${value.message}` : String(value);

function writeArguments({ kind, size, offset }) {
  const bytes = pattern(size, offset);
  if (kind === 'buffer') return [bytes];
  if (kind === 'view') return [new Uint8Array(bytes.buffer, bytes.byteOffset, size)];
  return [bytes.toString(kind), kind];
}

class End {
  log = [];
  /** How much of the log is of steps that ended without a race. */
  settled = 0;
  raced = false;
  writesThisStep = 0;
  /** Those of this step that were made while the peer was waiting to act on data. */
  writesAwaited = 0;
  /** Whether it has missed a milestone, after which no more are awaited. */
  late = false;
  aborter = new AbortController();
  #run;

  constructor(plan, isRdma) {
    this.plan = plan;
    this.isRdma = isRdma;
    this.reactions = new Map(plan.reactions);
  }

  note(...words) {
    this.#endRun();
    this.log.push(words.map(show).join(' '));
  }

  // A stream keeps no boundaries, so chunks with nothing between them count as one.
  receive(chunk) {
    this.#run ??= { length: 0, hash: createHash('md5') };
    this.#run.length += chunk.length;
    this.#run.hash.update(chunk);
    this.react('data');
  }

  #endRun() {
    if (this.#run) this.log.push(`data ${this.#run.length} ${this.#run.hash.digest('hex').slice(0, 8)}`);
    this.#run = undefined;
  }

  react(event) {
    const call = this.reactions.get(event);
    if (this.reactions.delete(event)) this.call(call);
  }

  attach(socket) {
    this.socket = socket;
    for (const event of EVENTS) {
      socket.on(event, (...args) => {
        this.note(event, ...args);
        this.react(event);
      });
    }
    if (this.isRdma) watchForRaces(this);
    if (!this.plan.flowing) socket.pause();
    socket.on('data', (chunk) => this.receive(chunk));
  }

  call([method, argument]) {
    const { socket } = this;
    let result;
    if (method === 'write' || method === 'end') {
      const args = argument ? writeArguments(argument) : [];
      result = socket[method](...args, (error) => this.note(`${method} callback`, error));
    } else if (method === 'burst') {
      // It may arrive in other chunks than on TCP, which shows if the reader stops or acts at the first.
      // On RDMA, once this end has ended, whether the peer has heard of that yet is a race.
      if (!this.peer.isSink || (this.isRdma && !socket.writable)) return;
      for (let size = 1; size <= argument; size++)
        this.call(['write', { kind: 'buffer', size, offset: size }]);
    } else if (method === 'shareWithChild') {
      if (socket._handle && !socket.connecting)
        spawnSync('true', { stdio: ['ignore', 'ignore', 'ignore', socket._handle.fd] });
    } else if (method === 'destroyWithError') socket.destroy(new Error('given up'));
    else if (method === 'abort') this.aborter.abort();
    else result = socket[method](argument);
    this.note(`${method}()`, typeof result === 'boolean' ? result : '');
  }

  /** Whether it will take any amount, and do nothing about it. */
  get isSink() {
    const { socket, reactions } = this;
    return socket?.readable && socket.readableFlowing && reactions.size === 0;
  }

  snapshot() {
    const names =
      this.isRdma && this.socket?.errored?.syscall === 'write' ? STATE : [...STATE, 'bytesWritten'];
    this.note('state', ...names.map((name) => `${name}=${this.socket?.[name]}`));
    this.settled = this.log.length;
    this.writesThisStep = 0;
    this.writesAwaited = 0;
  }
}

const QUIET_ROUNDS = 2;
const LATEST_MS = 5000;

const progressOf = (ends) => ends.flatMap((end) => [end.log.length, end.socket?.bytesRead ?? -1]);

/**
 * Waits until nothing is on its way, and returns how far the ends have got. SDP connects in its own time, so given
 * the `milestone` that TCP reached at this step, it first waits for that. What is missing then is a difference.
 */
async function settle(ends, flush, milestone = []) {
  const deadline = performance.now() + LATEST_MS;
  const isBehind = () => progressOf(ends).some((value, index) => value < milestone[index]);
  for (let quiet = 0; quiet < QUIET_ROUNDS; ) {
    const before = String(progressOf(ends));
    await flush();
    await turn();
    const isAwaited =
      isBehind() && performance.now() < deadline && !ends.some((end) => end.raced || end.late);
    quiet = String(progressOf(ends)) === before && !isAwaited ? quiet + 1 : 0;
  }
  for (const end of ends) end.late ||= isBehind();
  return progressOf(ends);
}

// How much of a large write is taken at once is the transport's affair. Only its arrival is compared.
async function flood(from, to, size) {
  const { socket } = from;
  const idle = socket?.writable && !socket.writableCorked && from.reactions.size === 0;
  if (!idle || !to.isSink || to.plan.onread === 10) return;
  const total = to.socket.bytesRead + size;
  const drain = socket.listeners('drain');
  socket.removeAllListeners('drain');
  await new Promise((resolve) => socket.write(pattern(size), resolve));
  for (const listener of drain) socket.on('drain', listener);
  for (let waited = 0; to.socket.bytesRead < total && waited < 20_000; waited++) await sleep(1);
}

/** `reference` is what the same script gave on TCP. */
export async function runScript({ net, host, flush, isRdma, ...network }, script, reference) {
  const sdp = script.joinsLate ? { fallbackDelay: 0 } : network.sdp;
  const client = new End(script.client, isRdma);
  const server = new End(script.server, isRdma);
  const ends = [client, server];
  client.peer = server;
  server.peer = client;

  const milestones = [];
  const transports = new Set();
  const settleStep = async () =>
    milestones.push(await settle(ends, flush, reference?.milestones[milestones.length]));

  const { allowHalfOpen, highWaterMark, pauseOnConnect } = script.server;
  const listener = net.createServer({ allowHalfOpen, highWaterMark, pauseOnConnect, noDelay: true, sdp });
  listener.on('connection', (socket) => {
    server.attach(socket);
    transports.add(socket.transport);
    socket.on('transportchange', ({ to }) => transports.add(to));
  });
  await once(listener.listen(0, host), 'listening');

  const socket = net.connect({
    host,
    port: listener.address().port,
    allowHalfOpen: script.client.allowHalfOpen,
    highWaterMark: script.client.highWaterMark,
    noDelay: true,
    signal: client.aborter.signal,
    onread: script.client.onread && {
      buffer: Buffer.alloc(script.client.onread),
      callback: (size, buffer) => client.receive(buffer.subarray(0, size)),
    },
    sdp,
  });
  client.attach(socket);
  for (const call of script.whileConnecting) client.call(call);
  while (socket.connecting) await turn();
  await settleStep();

  for (const step of [{ side: 'client', calls: [] }, ...script.steps]) {
    const [from, to] = step.side === 'client' ? ends : ends.toReversed();
    if (step.flood) await flood(from, to, step.flood);
    else if (from.socket) for (const call of step.calls) from.call(call);
    await settleStep();
    // A race that TCP met leaves nothing to compare with, whether or not this run meets it too.
    const tcpRaced = reference?.raced && milestones.length === reference.milestones.length;
    if (client.raced || server.raced || tcpRaced) break;
    for (const end of ends) end.snapshot();
  }

  const [seenByClient, seenByServer] = ends.map((end) => end.log.slice(0, end.settled));
  const raced = Boolean(client.raced || server.raced);
  for (const end of ends) end.socket?.destroy();
  await once(listener.close(), 'close');
  return {
    observed: { client: seenByClient, server: seenByServer },
    raced,
    milestones,
    transports,
  };
}
