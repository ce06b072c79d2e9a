// A program on a host, which program.mjs drives: it calls methods of the objects here, by JSON lines.
const { once } = require('node:events');
const fs = require('node:fs');
const { createInterface } = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');
const { End, describeError } = require('./end.cjs');
const { Fleet } = require('./fleet.cjs');

const net = require(process.env.SDP_TEST_PACKAGE ?? 'sdp-net');
const plainNet = require('node:net');

class Listener {
  static open = new Set();
  #accepted = [];
  #taken = 0;

  constructor(server, behaviour) {
    this.server = server.on('connection', (socket) => this.#accepted.push(new End(socket, behaviour)));
    Listener.open.add(this);
  }

  /** The next connection, in the order of arrival. */
  async accept() {
    while (this.#accepted.length === this.#taken) await once(this.server, 'connection');
    return this.#accepted[this.#taken++];
  }

  state() {
    const { server } = this;
    return { ...server.address(), transports: server.transports, accepted: this.#accepted.length };
  }

  ends() {
    return this.#accepted.map((end) => end.state());
  }

  close() {
    Listener.open.delete(this);
    this.server.close();
  }
}

/** Many connections, driven as one. */
class Group {
  constructor(ends) {
    this.ends = ends;
  }

  #all(method, ...args) {
    return Promise.all(this.ends.map((end) => end[method](...args)));
  }

  ready() {
    return this.#all('ready');
  }

  /** Sends `bytes` on each to a server that echoes, and aborts every `abortEvery`th at its first answer. */
  finish(bytes, abortEvery = Infinity) {
    for (const [i, end] of this.ends.entries()) {
      const aborts = (i + 1) % abortEvery === 0;
      if (aborts) end.socket.once('data', () => end.socket.resetAndDestroy());
      end.send(bytes, { end: !aborts });
    }
    return this.#all('closed');
  }
}

const initialOptions = net.configure();
let movesAtReset = 0;

const program = {
  /** `plain` uses node:net itself, and `behaviour` is for each End. */
  async listen({ plain, sdp, behaviour, ...where }) {
    const server = (plain ? plainNet : net).createServer({ sdp, allowHalfOpen: true });
    await once(server.listen(where), 'listening');
    return new Listener(server, behaviour);
  },

  connect: ({ plain, behaviour, ...options }) =>
    new End((plain ? plainNet : net).connect({ allowHalfOpen: true, ...options }), behaviour),

  connectMany: (count, options) => new Group(Array.from({ length: count }, () => program.connect(options))),

  async connectInTurn(count, options) {
    const ends = [];
    while (ends.length < count) {
      ends.push(program.connect(options));
      await ends.at(-1).ready();
    }
    return new Group(ends);
  },

  serveFleet: (options) => new Fleet(net, 'server').listen(options),
  dialFleet: (options) => new Fleet(net, 'client').connect(options),

  configure: (options) => net.configure(options),
  stats: () => net.stats(),
  devices: () => net.devices(),
  cpuMs: () => (process.cpuUsage().user + process.cpuUsage().system) / 1000,

  /** Runs a function that has travelled as text. */
  evaluate: (source, ...args) => new Function(`return (${source})`)()({ net, require, program }, ...args),

  resources() {
    const { connections, bufferBytes, largeSockets, verbs } = net.stats();
    return {
      connections,
      bufferBytes,
      largeSockets,
      queuePairs: verbs.queuePairs,
      registeredBytes: verbs.registeredBytes,
      descriptors: fs.readdirSync('/proc/self/fd').length,
      // The rings of queue pairs and completion queues.
      deviceMappings: fs.readFileSync('/proc/self/maps', 'utf8').split('/dev/infiniband').length - 1,
      pinnedKiB: Number(fs.readFileSync('/proc/self/status', 'utf8').match(/VmPin:\s*(\d+)/)[1]),
    };
  },

  /** Closes everything, and returns what is still held, and how many streams have moved since the last call. */
  async reset() {
    for (const listener of Listener.open) listener.close();
    for (const fleet of Fleet.open) fleet.close();
    for (const { beneath: socket } of End.open)
      socket.connecting ? socket.destroy() : socket.resetAndDestroy();
    net.configure(initialOptions);
    const inUse = ({ connections, bufferBytes, verbs }) => connections + bufferBytes + verbs.queuePairs > 0;
    for (let i = 0; i < 750 && inUse(net.stats()); i++) await sleep(20);
    const { connections, bufferBytes, largeSockets, verbs, movesToRdma, movesToTcp } = net.stats();
    const moves = movesToRdma + movesToTcp - movesAtReset;
    movesAtReset += moves;
    return { moves, held: { connections, bufferBytes, largeSockets, queuePairs: verbs.queuePairs } };
  },
};

const objects = [program];

async function answer({ object, method, args }) {
  try {
    const value = await objects[object][method](...args);
    return [End, Listener, Group, Fleet].some((kind) => value instanceof kind)
      ? { object: objects.push(value) - 1 }
      : { value };
  } catch (error) {
    return { error: describeError(error) };
  }
}

createInterface({ input: process.stdin }).on('line', async (line) => {
  const request = JSON.parse(line);
  process.stdout.write(`${JSON.stringify({ id: request.id, ...(await answer(request)) })}\n`);
});
