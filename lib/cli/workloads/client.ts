// The measurements. Each runs for a set time against serveWorkloads, and checks every byte that it gets.
import { once } from 'node:events';
import type { OnReadOpts, Socket } from 'node:net';
import { createHistogram } from 'node:perf_hooks';
import { text } from 'node:stream/consumers';
import { codedError } from '../../platform/errors.js';
import { Pattern } from './pattern.js';
import { encodeRequest, Service } from './protocol.js';
import type { Usage } from './server.js';

/** Starts a new connection to the server. */
export type Connect = (options?: { onread: OnReadOpts }) => Socket;

export interface Work {
  seconds: number;
  /** Writes, round trips or connections. */
  count: number;
  bytes: number;
}

export interface TimedWork extends Work {
  /** Microseconds for one. */
  median: number;
  p99: number;
}

const ONREAD_BUFFER_SIZE = 256 * 1024;
export const corrupt = (): Error => codedError('EBADMSG', 'The bytes received are not those sent');

/** Calls `step` again each time that it calls `done`, `pause` milliseconds later, and times each. */
export function repeat(
  { milliseconds, size, pause = 0 }: { milliseconds: number; size: number; pause?: number },
  step: (done: (error?: Error) => void) => void,
): Promise<TimedWork> {
  return new Promise((resolve, reject) => {
    const nanoseconds: number[] = [];
    const start = performance.now();
    let began = start;
    const begin = (): void => {
      began = performance.now();
      step(done);
    };
    const done = (error?: Error): void => {
      const now = performance.now();
      nanoseconds.push(Math.ceil((now - began) * 1e6));
      if (error) reject(error);
      else if (now - start >= milliseconds) resolve(summarize(nanoseconds, (now - start) / 1000, size));
      else if (pause > 0) setTimeout(begin, pause);
      else begin();
    };
    begin();
  });
}

function summarize(nanoseconds: number[], seconds: number, size: number): TimedWork {
  const histogram = createHistogram();
  for (const sample of nanoseconds) histogram.record(sample || 1);
  const [median, p99] = [histogram.percentile(50) / 1000, histogram.percentile(99) / 1000];
  return { seconds, count: nanoseconds.length, bytes: nanoseconds.length * size, median, p99 };
}

export async function openEcho(connect: Connect): Promise<Socket> {
  const socket = connect().setNoDelay(true);
  socket.write(encodeRequest(Service.Echo));
  await once(socket, 'connect');
  return socket;
}

/** One message of `size` bytes out and back at a time. */
export async function roundTrips(
  connect: Connect,
  options: { size: number; milliseconds: number; pause?: number },
): Promise<TimedWork> {
  const socket = await openEcho(connect);
  const pattern = new Pattern(options.size);
  let sent = 0;
  let awaited = 0;
  let finish: (error?: Error) => void = () => {};
  socket.on('error', (error) => finish(error));
  socket.on('end', () => finish(corrupt()));
  socket.on('data', (chunk: Buffer) => {
    awaited -= chunk.length;
    if (!pattern.continuesWith(chunk, chunk.length)) finish(corrupt());
    else if (awaited === 0) finish();
  });
  return repeat(options, (done) => {
    finish = done;
    awaited = options.size;
    socket.write(pattern.writes[sent++ % pattern.writes.length] as Buffer);
  }).finally(() => socket.destroy());
}

/**
 * The server writes `size` bytes at a time, as fast as it can. It is the writer because only a client's socket can have
 * `onread`, which reads into one reused buffer.
 */
export async function stream(
  connect: Connect,
  options: { size: number; milliseconds: number; onread?: boolean },
): Promise<Work> {
  const { size, milliseconds } = options;
  const pattern = new Pattern(size);
  let bytes = 0;
  let start = 0;
  const take = (length: number, chunk: Uint8Array): boolean => {
    start ||= performance.now();
    bytes += length;
    if (!pattern.continuesWith(chunk as Buffer, length)) socket.destroy(corrupt());
    return true;
  };
  const socket = options.onread
    ? connect({ onread: { buffer: Buffer.allocUnsafeSlow(ONREAD_BUFFER_SIZE), callback: take } })
    : connect().on('data', (chunk: Buffer) => take(chunk.length, chunk));
  socket.write(encodeRequest(Service.Stream, size, milliseconds));
  await once(socket, 'end');
  if (bytes === 0 || bytes % size !== 0) throw corrupt();
  return { seconds: (performance.now() - start) / 1000, count: bytes / size, bytes };
}

/** Connect, exchange a byte, close: one at a time. */
export function shortConnections(connect: Connect, options: { milliseconds: number }): Promise<TimedWork> {
  const request = Buffer.concat([encodeRequest(Service.Echo), Buffer.of(42)]);
  return repeat({ milliseconds: options.milliseconds, size: 1 }, (done) => {
    const socket = connect();
    let echoed = false;
    socket.on('error', done);
    socket.on('data', (chunk: Buffer) => {
      echoed = chunk.length === 1 && chunk[0] === 42;
      socket.end();
    });
    socket.on('close', (hadError) => hadError || done(echoed ? undefined : corrupt()));
    socket.write(request);
  });
}

export async function serverUsage(connect: Connect): Promise<Usage> {
  const socket = connect();
  socket.write(encodeRequest(Service.Usage));
  return JSON.parse(await text(socket));
}
