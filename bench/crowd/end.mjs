// The reading server or the writing client of a crowd of connections.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { answerCalls, net } from '../callee.mjs';

const HOST = '127.0.0.1';
const CHUNK = Buffer.alloc(64 * 1024, 'crowd');
const CONNECTS_AT_ONCE = 50;
const TICK_MS = 5;

const sockets = [];
const received = [];
const sum = (values) => values.reduce((total, value) => total + value, 0);

const READERS = {
  count(socket) {
    const index = received.push(0) - 1;
    socket.on('data', (chunk) => {
      received[index] += chunk.length;
    });
  },
  echo: (socket) => socket.on('data', (chunk) => socket.write(chunk)),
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
};

// One end outlives the other by a moment.
const ignoreErrors = () => {
  for (const socket of sockets) socket.on('error', () => {});
};

await answerCalls({ ...server, ...client, ignoreErrors, collectGarbage: () => globalThis.gc() });
