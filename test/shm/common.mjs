import diagnostics from 'node:diagnostics_channel';
import net from 'sdp-net';
import { beforeEach, onTestFinished } from 'vitest';
import { drive, needs, until } from '../support/index.mjs';

export * from '../support/index.mjs';

export const KiB = 1024;
export const MiB = 1024 * KiB;
/** The bytes of a new connection's seven buffers. */
export const SMALL_RING = 7 * 2064;
/** The bytes of a new link's two segments, at each of its ends. */
export const LINK = 2 * 320 * KiB;
export const NOBODY = 65534;
export const self = process.getuid();
export const host = '127.0.0.1';
export const shmOnly = { transports: ['shm'] };
/** TCP is allowed, but not just because the machine is busy. */
export const patient = { transports: ['shm', 'rdma', 'tcp'], fallbackDelay: 20_000 };

export const needsRoot = (context) => needs(context, self === 0, 'needs root, to act as another user');
export const allClosed = () => until(() => net.stats().connections === 0);
export const echo = (socket) => socket.on('error', () => {}).pipe(socket);
export const times = (length, make) => Array.from({ length }, make);
export const statsOf = (process) => process.run(({ net }) => net.stats());

const defaults = net.configure();
beforeEach(async () => {
  net.configure(defaults);
  await allClosed();
});

/** Returns a function that gives stats() less what it is now. */
export function countFromNow() {
  const less = (now, then) =>
    typeof now === 'number'
      ? now - (then ?? 0)
      : Object.fromEntries(Object.entries(now).map(([name, value]) => [name, less(value, then[name])]));
  const before = net.stats();
  return () => less(net.stats(), before);
}

/** Sends `bytes` in one write, and resolves once `reader` has read them. It is left flowing. */
export function transfer(writer, reader, bytes) {
  const goal = reader.bytesRead + bytes;
  writer.write(Buffer.alloc(bytes));
  reader.resume();
  return until(() => reader.bytesRead >= goal);
}

/** The messages of a diagnostics channel, as they come. */
export function subscribe(name) {
  const messages = [];
  const collect = (message) => messages.push(message);
  diagnostics.subscribe(name, collect);
  onTestFinished(() => void diagnostics.unsubscribe(name, collect));
  return messages;
}

/** An echo server in a process of its own, as `{ server, port }`. `user` is taken on once sdp-net has loaded. */
export async function echoProcess({ sdp, where, user, ...options } = {}) {
  const server = drive(options);
  const port = await server.run(
    ({ serve, kept }, options, where, user) => {
      if (user) process.setuid(user);
      kept.outcomes = [];
      const echo = (socket) => {
        kept.outcomes.push(socket.fallbackReason?.code ?? socket.transport);
        socket.on('error', () => {}).pipe(socket);
      };
      return serve(echo, options, where);
    },
    { sdp: { fallbackDelay: patient.fallbackDelay, ...sdp } },
    where?.path || where?.fd ? where : { host, port: 0, ...where },
    user,
  );
  return { server, port };
}

/** The reason, or else the transport, of each connection of an `echoProcess`, once it has had `count` of them. */
export const outcomesAt = (server, count) =>
  server.run(({ kept, until }, count) => until(() => kept.outcomes.length >= count && kept.outcomes), count);

/** For `drive()`: connects to an echo server, checks it, and gives the reason or else the transport. */
export async function outcomeOf({ connect, kept, once }, options) {
  const socket = await connect(options);
  kept.sockets = [...(kept.sockets ?? []), socket];
  socket.on('error', () => {}).write('x');
  if (String(await once(socket, 'data')) !== 'x') throw new Error('a wrong echo');
  return socket.fallbackReason?.code ?? socket.transport;
}

/** Resolves to what an echo server answers to a short text. */
export const echoed = (socket, text) =>
  new Promise((resolve, reject) => {
    socket.once('error', reject).once('data', (data) => {
      socket.off('error', reject);
      resolve(String(data));
    });
    socket.write(text);
  });
