// Node makes a request object for each write, which costs more than putting a small one in shared memory.
// So the exported Socket hands those straight to the addon. They still complete only once they are out of the process.
import net from 'node:net';
import { joins } from '../platform/joins.js';
import type { NodeSocket, TcpHandle, WriteCallback } from '../platform/node-internals.js';
import { type Bypass, peekState } from '../stream/socket-state.js';

const LARGEST = 2048;
const MOST_BYTES_A_CHARACTER = 3;

// Copying to a place that the addon knows costs less than passing it a Buffer.
const stage = Buffer.allocUnsafeSlow(LARGEST);
let writeStaged: ReturnType<typeof joins.writerOf> | undefined;

const base = net.Socket.prototype as NodeSocket;
const nodes = { write: base._write, writeGeneric: base._writeGeneric };

function newBypass(handle: TcpHandle): Bypass {
  const bypass = { handle, fd: handle.fd, bytes: 0 };
  // The socket's own count comes from here.
  const get = () => Reflect.get(Object.getPrototypeOf(handle), 'bytesWritten', handle) + bypass.bytes;
  Object.defineProperty(handle, 'bytesWritten', { get, configurable: true });
  return bypass;
}

/** The size, or 0 if it can't be staged. */
function putOnStage(chunk: Uint8Array | string, encoding: string): number {
  if (typeof chunk === 'string')
    return encoding === 'utf8' && chunk.length * MOST_BYTES_A_CHARACTER <= LARGEST ? stage.write(chunk) : 0;
  if (chunk.length > LARGEST) return 0;
  stage.set(chunk);
  return chunk.length;
}

function writeFromStage(bypass: Bypass, size: number): number {
  writeStaged ??= joins.writerOf(stage);
  const written = writeStaged(bypass.fd, size);
  bypass.bytes += written;
  return written;
}

function bypassOf(socket: NodeSocket): Bypass | undefined {
  const state = peekState(socket);
  const handle = socket._handle as TcpHandle | null;
  // A tracer or a mock that has wrapped Node's own methods must see each write.
  const isWrapped = base._write !== nodes.write || socket._writeGeneric !== nodes.writeGeneric;
  if (state?.transport !== 'shm' || state.above || !handle || socket.connecting || isWrapped) return;
  if (state.bypass?.handle !== handle) state.bypass = newBypass(handle);
  return state.bypass;
}

export function _write(
  this: NodeSocket,
  chunk: Uint8Array | string,
  encoding: BufferEncoding,
  callback: WriteCallback,
): void {
  const bypass = bypassOf(this);
  const size = bypass ? putOnStage(chunk, encoding) : 0;
  const written = bypass && size > 0 ? writeFromStage(bypass, size) : 0;
  if (written === 0) {
    base._write.call(this, chunk, encoding, callback);
  } else if (written < size) {
    base._write.call(this, Buffer.from(stage.subarray(written, size)), 'buffer' as BufferEncoding, callback);
  } else {
    this._unrefTimer();
    callback();
  }
}
