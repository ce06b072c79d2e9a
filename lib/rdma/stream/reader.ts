// Takes unread bytes from the addon and gives them to a socket, as node:net does with a libuv read.
import { types } from 'node:util';
import { native, scratch } from '../../platform/binding.js';
import { errno, errnoError } from '../../platform/errors.js';
import { kBuffer, kBufferCb, kBufferGen, type NodeSocket } from '../node-internals.js';
import type { Owner } from './owner.js';

interface Source {
  readonly id: number;
  readonly owner: Owner;
  received: number;
}

// V8 keeps a typed array this small on its heap, and giving native code its address would move it.
const LARGEST_ON_HEAP = 64;
const LARGEST_CHUNK = 64 * 1024;

// As on TCP, each chunk has an ArrayBuffer of its own, of exactly its size.
function takeChunk(id: number, unread: number): Buffer {
  const chunk = Buffer.allocUnsafeSlow(Math.min(unread, LARGEST_CHUNK));
  if (unread > LARGEST_ON_HEAP) {
    native.read(id, chunk);
  } else {
    native.readToScratch(id, unread);
    for (let i = 0; i < unread; i++) chunk[i] = scratch[i] as number;
  }
  return chunk;
}

function readToUserBuffer(source: Source, socket: NodeSocket, buffer: Uint8Array): boolean {
  if (!(buffer.length > 0)) {
    socket.destroy(errnoError(errno('ENOBUFS'), 'read'));
    return false;
  }
  const size = native.read(source.id, buffer);
  source.received += size;
  const callback = socket[kBufferCb] as (size: number, buffer: Uint8Array) => unknown;
  const wantsMore = callback.call(socket, size, buffer) !== false;
  const next = (socket[kBufferGen] as (() => unknown) | null)?.();
  if (types.isUint8Array(next)) socket[kBuffer] = next;
  return wantsMore;
}

/** For a socket that reads for itself. */
export function deliverToSocket(source: Source, unread: number): void {
  const socket = source.owner.socket;
  socket._unrefTimer();
  const userBuffer = socket[kBuffer] as Uint8Array | null;
  let wantsMore: boolean;
  if (userBuffer) {
    wantsMore = readToUserBuffer(source, socket, userBuffer);
  } else {
    const chunk = takeChunk(source.id, unread);
    source.received += chunk.length;
    wantsMore = socket.push(chunk);
  }
  if (wantsMore) return;
  source.owner.reading = false;
  source.owner.readStop();
}

/** For one that TLS, HTTP/2 or the HTTP parser may be reading natively. */
export function deliverToConsumer(source: Source, unread: number): void {
  const size = Math.min(unread, scratch.length);
  native.readToScratch(source.id, size);
  source.received += size;
  source.owner.readBuffer(new Uint8Array(scratch.buffer, 0, size));
}
