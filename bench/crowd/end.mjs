// The reading server or the writing client of a crowd of connections.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { answerCalls, net } from '../callee.mjs';

const HOST = '127.0.0.1';
const CHUNK = Buffer.alloc(64 * 1024, 'crowd');
const CONNECTS_AT_ONCE = 50;
const TICK_MS = 5;
const MOST_ROOM = 256 * 1024 * 1024;

const sockets = [];
const received = [];
const kept = [];
const sum = (values) => values.reduce((total, value) => total + value, 0);

const READERS = {
  count(socket) {
    const index = received.push(0) - 1;
    socket.on('data', (chunk) => {
      received[index] += chunk.length;
    });
  },
  echo: (socket) => socket.on('data', (chunk) => socket.write(chunk)),
  stall() {},
  keepOneIn64(socket) {
    let count = 0;
    socket.on('data', (chunk) => count++ % 64 === 0 && kept.push(chunk));
  },
};

const server = {
  async listen(reader) {
    const listener = net.createServer((socket) => {
      sockets.push(socket);
      READERS[reader](socket);
    });
    await once(listener.listen(0, HOST), 'listening');
    return listener.address().port;
  },

  async watch(milliseconds) {
    received.fill(0);
    const start = performance.now();
    let now = start;
    let stall = 0;
    while (now - start < milliseconds) {
      const last = now;
      await sleep(TICK_MS);
      now = performance.now();
      stall = Math.max(stall, now - last);
    }
    // Jain's index: 1 if all got the same, and 1/n if one got everything.
    const fairness = sum(received) ** 2 / (received.length * sum(received.map((bytes) => bytes ** 2)));
    return { speed: sum(received) / (now - start) / 1000, fairness, stall };
  },
};

const client = {
  /** Brings the number of connections up to `count`. */
  async connect(port, count) {
    while (sockets.length < count) {
      const length = Math.min(CONNECTS_AT_ONCE, count - sockets.length);
      const batch = Array.from({ length }, () => net.connect(port, HOST));
      sockets.push(...batch);
      await Promise.all(batch.map((socket) => once(socket, 'connect')));
    }
  },

  flood() {
    for (const socket of sockets) {
      const write = () => socket.write(CHUNK) && setImmediate(write);
      socket.on('drain', write);
      setImmediate(write);
    }
  },

  async exchange() {
    for (const socket of sockets) {
      socket.write('hello');
      await once(socket, 'data');
    }
  },

  async send(bytes) {
    const [socket] = sockets;
    while (socket.bytesWritten < bytes) if (!socket.write(CHUNK)) await once(socket, 'drain');
    await once(socket.end().resume(), 'close');
  },

  /** The bytes whose writes complete, before one takes longer than `patience` milliseconds. */
  async fill(patience) {
    const piece = CHUNK.subarray(0, 16 * 1024);
    const completes = () =>
      new Promise((resolve) => {
        sockets[0].write(piece, () => resolve(true));
        setTimeout(resolve, patience, false);
      });
    let bytes = 0;
    while (bytes < MOST_ROOM && (await completes())) bytes += piece.length;
    return bytes;
  },
};

// One end outlives the other by a moment.
const ignoreErrors = () => {
  for (const socket of sockets) socket.on('error', () => {});
};

await answerCalls({ ...server, ...client, ignoreErrors, collectGarbage: () => globalThis.gc() });
