import { once } from 'node:events';
import net from 'sdp-net';
import { expect, onTestFinished } from 'vitest';

/** Destroys the socket after the test. */
export function owned(socket) {
  onTestFinished(() => void socket.on('error', () => {}).destroy());
  return socket;
}

/** Makes any kind of server listen, by default on a free loopback port. It and its sockets go after the test. */
export async function listen(server, where = {}) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  onTestFinished(() => {
    for (const socket of sockets) socket.on('error', () => {}).destroy();
    if (server.listening) server.close();
  });
  await once(server.listen({ host: '127.0.0.1', port: 0, ...where }), 'listening');
  return { server, port: server.address().port, sockets };
}

/** A listening sdp-net server, as `{ server, port, sockets }`. It waits for a join however busy the machine is. */
export const serve = (onConnection, options = {}, where = {}) =>
  listen(
    net.createServer({ ...options, sdp: { fallbackDelay: 20_000, ...options.sdp } }, onConnection),
    where,
  );

/** A socket connected to a loopback port, which has to be on `transport`. */
export async function connect(port, options = {}, transport = 'shm') {
  // Allowing nothing else keeps a loaded machine from turning this into a test of TCP.
  const sdp = { transports: [transport], ...options.sdp };
  const socket = owned(net.connect({ host: '127.0.0.1', port, ...options, sdp }));
  await once(socket, 'connect');
  expect(socket.transport).toBe(transport);
  return socket;
}

/** Both ends of a connection, as `{ client, peer, server, port }`. `client` and `server` are their options. */
export async function pair({ transport = 'shm', client: clientOptions, server: serverOptions } = {}) {
  const { server, port } = await serve(undefined, serverOptions);
  const [[peer], client] = await Promise.all([
    once(server, 'connection'),
    connect(port, clientOptions, transport),
  ]);
  expect(peer.transport).toBe(transport);
  return { client, peer, server, port };
}

/** Resolves at 'close' to the error that came before it, if any. */
export function closed(socket) {
  let failure;
  socket.on('error', (error) => {
    failure ??= error;
  });
  return new Promise((resolve) => socket.once('close', () => resolve(failure)));
}

/** All that a stream gives until its end. Unlike `toArray`, leaves the writing side open. */
export async function readAll(stream) {
  const chunks = [];
  await once(stream.on('data', (chunk) => chunks.push(chunk)).resume(), 'end');
  return Buffer.concat(chunks);
}
