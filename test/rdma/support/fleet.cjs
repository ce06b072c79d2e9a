// One host's ends of many connections of several kinds, with checked traffic that goes on until finish().
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const { End } = require('./end.cjs');

const SIZES = [100, 3000, 17, 900, 12_000];
const BOTH = ['client', 'server'];

// Each has a port of its own, counted from the fleet's.
const KINDS = {
  copying: { senders: BOTH, sizes: [...SIZES, 70_000], sdp: { zeroCopyThreshold: 0 } },
  lending: { senders: BOTH, sizes: [100, 40_000, 3000], sdp: { zeroCopyThreshold: 32 * 1024 } },
  secured: { senders: BOTH, sizes: SIZES, tls: true },
  halfClosed: { senders: ['client'], sizes: SIZES, ends: 'server' },
  fromServer: { senders: ['server'], sizes: SIZES },
};

const psk = Buffer.alloc(16, 1);
const TLS = { ciphers: 'PSK+HIGH', allowHalfOpen: true };

async function secure(socket, role) {
  const tls = require('node:tls');
  if (role === 'server') {
    const server = tls.createServer({ ...TLS, pskCallback: () => psk });
    server.emit('connection', socket);
    return (await once(server, 'secureConnection'))[0];
  }
  const pskCallback = () => ({ psk, identity: 'client' });
  const secured = tls.connect({ ...TLS, socket, pskCallback, checkServerIdentity: () => {} });
  await once(secured, 'secureConnect');
  return secured;
}

class Fleet {
  static open = new Set();
  #members = [];
  #servers = [];
  #connections = 0;
  #timers = [];

  constructor(net, role) {
    this.net = net;
    this.role = role;
    Fleet.open.add(this);
  }

  async listen({ port, kinds = Object.keys(KINDS), sdp }) {
    for (const name of kinds) {
      const server = this.net.createServer({ sdp: { ...sdp, ...KINDS[name].sdp }, allowHalfOpen: true });
      server.on('connection', (socket) => {
        this.#connections++;
        this.#add(name, socket);
      });
      this.#servers.push(server);
      await once(server.listen(port++), 'listening');
    }
    return this;
  }

  async connect({ host, port, count, kinds = Object.keys(KINDS), sdp }) {
    const connectOne = async (name, i) => {
      const options = { host, port: port + i, sdp: { ...sdp, ...KINDS[name].sdp } };
      const socket = this.net.connect({ ...options, allowHalfOpen: true });
      await once(socket, 'connect');
      await this.#add(name, socket);
    };
    while (this.#members.length < count) await Promise.all(kinds.map(connectOne));
    return this;
  }

  async #add(name, socket) {
    const kind = KINDS[name];
    // So that no stream's bytes pass for another's.
    const shift = this.role === 'client' ? socket.localPort : socket.remotePort;
    const end = new End(kind.tls ? await secure(socket, this.role) : socket, { shift, beneath: socket });
    await end.joined();
    if (kind.ends === this.role) socket.end();
    this.#members.push({ end, kind, socket, id: `${name} ${shift}` });
  }

  async #until(condition) {
    while (!condition() && !this.#members.some(({ socket }) => socket.destroyed)) await sleep(10);
    return this.summary();
  }

  ready(count) {
    return this.#until(() => this.#members.length >= count);
  }

  /** Each sender writes so often, unless its last write is unfinished. `size` replaces those of its kind. */
  flow(milliseconds, size) {
    const senders = this.#members.filter(({ kind }) => kind.senders.includes(this.role));
    let turn = 0;
    const writeNext = () => {
      const { end, kind } = senders[turn % senders.length];
      const round = Math.floor(turn / senders.length) + (turn++ % senders.length);
      const bytes = size ?? kind.sizes[round % kind.sizes.length];
      if (end.socket.writableLength === 0) end.send(bytes, { sizes: [bytes] });
    };
    const writeAll = () => senders.forEach(writeNext);
    if (senders.length > 0) this.#timers.push(setInterval(writeAll, milliseconds));
  }

  /** Resolves when each end that has a sender has received more. */
  progress() {
    const peer = this.role === 'client' ? 'server' : 'client';
    const receivers = this.#members.filter(({ kind }) => kind.senders.includes(peer));
    const before = receivers.map(({ socket }) => socket.bytesRead);
    return this.#until(() => receivers.every(({ socket }, i) => socket.bytesRead > before[i]));
  }

  /** What `moved` counts from. */
  mark() {
    for (const member of this.#members) member.movesAtMark = member.end.moves.length;
  }

  /** Resolves when all have moved, and are on `transport`. */
  moved(transport) {
    const isThere = ({ end, socket, movesAtMark = 0 }) =>
      end.moves.length > movesAtMark && socket.transport === transport;
    return this.#until(() => this.#members.every(isThere));
  }

  /** How many are on each transport, paused, or have each error. */
  summary() {
    const counts = {};
    for (const { end, socket } of this.#members) {
      const { error, sdp } = end.state();
      const key = error?.code ?? (sdp?.state === 'paused' ? 'paused' : socket.transport);
      counts[key] = (counts[key] ?? 0) + 1;
    }
    return counts;
  }

  /** Ends them all. Gives the last state of each by a name that both hosts share, and the 'connection' events. */
  async finish() {
    this.close();
    const addresses = this.#members.map(({ socket }) => {
      const now = [{}, {}];
      // The socket itself remembers its first answers.
      socket._handle?.getsockname(now[0]);
      socket._handle?.getpeername(now[1]);
      return now.map(({ address, port }) => ({ address, port }));
    });
    for (const { end } of this.#members) if (!end.socket.writableEnded) end.socket.end();
    const finishOne = async ({ id, end }, i) => [id, { ...(await end.closed()), addresses: addresses[i] }];
    return {
      ends: Object.fromEntries(await Promise.all(this.#members.map(finishOne))),
      connections: this.#connections,
    };
  }

  stopFlow() {
    for (const timer of this.#timers.splice(0)) clearInterval(timer);
  }

  closeServers() {
    for (const server of this.#servers.splice(0)) server.close();
  }

  close() {
    Fleet.open.delete(this);
    this.stopFlow();
    this.closeServers();
  }
}

module.exports = { Fleet };
