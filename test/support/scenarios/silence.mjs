// A deadline counts from now, however long ago a process last looked at the clock.
import { expect } from 'vitest';
import { drive } from '../children/driven.mjs';

// Longer than the longest deadline, which is that of a close.
const SILENCE_MS = 62_000;
// A new connection has credit for far less, so on RDMA most of it leaves while the deadline runs.
const SIZE = 48_000;

/** Each has a process of its own, so that nothing breaks its silence. */
const lastActs = {
  exit: ({ socket, bytes }) => socket.write(bytes, () => process.exit()),
  'running out of work': ({ socket, bytes }) => socket.unref().write(bytes),
  destroy: ({ socket, bytes }) => socket.write(bytes, () => socket.destroy()),
  end: ({ socket, bytes }) => socket.end(bytes),
  "a worker's exit": ({ socket, bytes }) => socket.write(bytes, () => process.exit()),
  'a close with input unread': ({ socket, bytes }) => socket.write(bytes, () => socket.destroy()),
  connect: ({ socket, bytes, connect }) => {
    socket.unref();
    connect().end(bytes);
  },
  'keep-alive': ({ socket, bytes }) => {
    socket.setKeepAlive(true, 1000);
    setTimeout(() => socket.end(bytes), 2500);
  },
};

function client({ require }, name, act, options, size, silence) {
  const source = `const connect = () => require(process.cwd()).connect(${JSON.stringify(options)}).pause();
    const bytes = require('./test/support/data.cjs').pattern(${size});
    const socket = connect().on('connect', () => setTimeout(${act}, ${silence}, { socket, bytes, connect }));`;
  if (name.includes('worker')) new (require('node:worker_threads').Worker)(source, { eval: true });
  else new Function('require', source)(require);
}

/** Takes `{ transport, a, b }`: the server's host and the clients'. */
export async function actAfterSilence({ transport, a, b }) {
  const env = { SDP_TRANSPORTS: transport };
  const server = drive({ env }, a);
  const clients = [];
  for (const [name, act] of Object.entries(lastActs)) {
    const port = await server.run(({ serve, closed, patternChecker, kept }, name) => {
      kept.outcomes ??= {};
      return serve((socket) => {
        const check = patternChecker();
        if (name.includes('unread')) socket.write('never read');
        kept.outcomes[name] = closed(socket.on('data', check)).then((error) => [
          socket.transport,
          check.bytes,
          error,
        ]);
      });
    }, name);
    const args = [name, String(act), { host: a.address, port }, SIZE, SILENCE_MS];
    clients.push(b.node(client, { args, env }));
    await server.run(({ until, kept }, name) => until(() => name in kept.outcomes), name);
  }
  await Promise.all(clients.map((process) => process.result()));
  for (const name of Object.keys(lastActs)) {
    const outcome = await server.run(({ kept }, name) => kept.outcomes[name], name);
    expect.soft(outcome, name).toEqual([transport, SIZE, name.includes('unread') ? 'ECONNRESET' : null]);
  }
}
