// What a socket needs besides its imitated handle. Only sockets on RDMA get these members, as their own.
import net from 'node:net';
import { onEstablished } from '../observe/established.js';
import type { NodeSocket as BaseSocket } from '../platform/node-internals.js';
import type { Transport } from '../platform/types.js';
import { type Handle, kTransferList, type NodeSocket } from './node-internals.js';
import { moveToRelay } from './relay/share.js';
import { SdpHandle } from './stream/handle.js';
import { writeGenericOver } from './stream/write-path.js';

const base = net.Socket.prototype as NodeSocket;

// Node refuses any handle but its own TCP one.
function resetAndDestroy(this: NodeSocket): net.Socket {
  if (!(this._handle instanceof SdpHandle)) return base.resetAndDestroy.call(this);
  this._reset();
  return this;
}

// Node 26 can move a socket to another thread, if it is on TCP and has carried nothing.
function listForTransfer(this: NodeSocket): unknown {
  const isUnused = !this.bytesRead && !this.bytesWritten;
  if (this._handle instanceof SdpHandle && isUnused) moveToRelay(this._handle);
  return (base[kTransferList as symbol] as () => unknown).call(this);
}

const method = (value: unknown): PropertyDescriptor => ({ value, writable: true, configurable: true });
const MEMBERS: PropertyDescriptorMap = {
  _writeGeneric: method(writeGenericOver(base)),
  resetAndDestroy: method(resetAndDestroy),
  ...(kTransferList && { [kTransferList]: method(listForTransfer) }),
};

export function onEstablishedOnRdma(socket: BaseSocket, handle: SdpHandle): void {
  if (socket._handle === handle) Object.defineProperties(socket, MEMBERS);
  onEstablished(socket, 'rdma', handle.connection, undefined);
}

export function onAccepted(socket: BaseSocket): void {
  if (socket._handle instanceof SdpHandle) onEstablishedOnRdma(socket, socket._handle);
}

export const transportOf = (handle: Handle): Transport | undefined =>
  handle instanceof SdpHandle ? handle.connection.transport : undefined;
