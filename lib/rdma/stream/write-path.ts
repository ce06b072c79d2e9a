// A socket's writes, from node:net to the connection's Writer.
import type { NodeSocket, WritevChunks } from '../node-internals.js';
import { SdpHandle } from './handle.js';

const NO_BYTES = Buffer.alloc(0);

/**
 * A write that succeeds needs none of Node's request objects. One that fails is finished
 * by an empty write through `base`, whose callback and errors are then exactly TCP's.
 */
export function writeGenericOver(base: NodeSocket): NodeSocket['_writeGeneric'] {
  return function _writeGeneric(this: NodeSocket, writev, data, encoding, callback) {
    const handle = this._handle;
    if (!(handle instanceof SdpHandle) || this.connecting) {
      return base._writeGeneric.call(this, writev, data, encoding, callback);
    }
    const { writer } = handle.connection;
    if (writev) for (const piece of data as WritevChunks) writer.append(piece.chunk, piece.encoding);
    else writer.append(data as Uint8Array | string, encoding);
    const complete = writer.commit();
    this._pendingData = null;
    this._unrefTimer();
    if (complete) callback();
    else writer.finishLater(callback, base._writeGeneric.bind(this, false, NO_BYTES, 'buffer', callback));
  };
}
