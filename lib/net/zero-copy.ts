// On RDMA, the peer can read a large write straight from the program's memory. The hooks see only an address, and
// can't know that its bytes will stay unchanged. Node's own promise for a Buffer that is being written says so.
import { joins } from '../platform/joins.js';
import type { TcpHandle } from '../platform/node-internals.js';

/** A `threshold` of 0 turns it off. */
export function lendLargeWrites(handle: TcpHandle, threshold: number): void {
  if (threshold === 0) return;
  const { writeBuffer } = Object.getPrototypeOf(handle) as TcpHandle;
  handle.writeBuffer = (request, bytes) => {
    if (bytes.length >= threshold) joins.lend(handle.fd, bytes);
    return writeBuffer.call(handle, request, bytes);
  };
}
