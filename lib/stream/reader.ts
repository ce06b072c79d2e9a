// Takes unread bytes from the addon and gives them to a socket, as node:net does with a libuv read.
import { types } from 'node:util';
import { native, scratch } from '../binding.js';
import { errno, errnoError } from '../errors.js';
import { kBuffer, kBufferCb, kBufferGen, type NodeSocket } from '../node-internals.js';
import type { SdpHandle } from './handle.js';

// V8 keeps a typed array this small on its heap, and giving native code its address would move it.
const LARGEST_ON_HEAP = 64;
// Between these, a chunk lies in a recycled block (native/addon/delivery.h).
const SMALLEST_BLOCK = 32 * 1024;
const LARGEST_BLOCK = 256 * 1024;
const LARGEST_PLAIN = 64 * 1024;

// V8 paces its cheap young collections by heap allocation, which a block hardly causes. Left alone, dead blocks pile
// up to 64 MiB, go cold, and force a full collection. Some garbage with each block brings them back early instead.
const BYTES_PER_BALLAST_SLOT = 64;
const ballast: unknown[] = [];

// As on TCP, each chunk has an ArrayBuffer of its own, of exactly its size.
function takeChunk(id: number, unread: number): Buffer {
  if (unread >= SMALLEST_BLOCK) {
    const block = native.readBlock(id, Math.min(unread, LARGEST_BLOCK));
    if (block) {
      ballast[0] = new Array((block.byteLength / BYTES_PER_BALLAST_SLOT) | 0);
      return Buffer.from(block);
    }
  }
  const chunk = Buffer.allocUnsafeSlow(Math.min(unread, LARGEST_PLAIN));
  if (unread > LARGEST_ON_HEAP) {
    native.read(id, chunk);
  } else {
    native.readToScratch(id);
    for (let i = 0; i < unread; i++) chunk[i] = scratch[i] as number;
  }
  return chunk;
}

function readToUserBuffer(handle: SdpHandle, socket: NodeSocket, buffer: Uint8Array): boolean {
  if (!(buffer.length > 0)) {
    socket.destroy(errnoError(errno('ENOBUFS'), 'read'));
    return false;
  }
  const size = native.read(handle.id, buffer);
  handle.received += size;
  const callback = socket[kBufferCb] as (size: number, buffer: Uint8Array) => unknown;
  const wantsMore = callback.call(socket, size, buffer) !== false;
  const next = (socket[kBufferGen] as (() => unknown) | null)?.();
  if (types.isUint8Array(next)) socket[kBuffer] = next;
  return wantsMore;
}

/** For a socket that reads for itself. */
export function deliverToSocket(handle: SdpHandle, unread: number): void {
  const socket = handle.socket;
  socket._unrefTimer();
  const userBuffer = socket[kBuffer] as Uint8Array | null;
  let wantsMore: boolean;
  if (userBuffer) {
    wantsMore = readToUserBuffer(handle, socket, userBuffer);
  } else {
    const chunk = takeChunk(handle.id, unread);
    handle.received += chunk.length;
    wantsMore = socket.push(chunk);
  }
  if (wantsMore) return;
  handle.reading = false;
  handle.readStop();
}

/** For one that TLS, HTTP/2 or the HTTP parser may be reading natively. */
export function deliverToConsumer(handle: SdpHandle, unread: number): void {
  const size = Math.min(unread, scratch.length);
  native.readToScratch(handle.id);
  handle.received += size;
  handle.readBuffer(new Uint8Array(scratch.buffer, 0, size));
}
