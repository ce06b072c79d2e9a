import type { JSStream, NodeSocket } from '../node-internals.js';

/** What a connection needs of the handle that owns it. */
export interface Owner extends JSStream {
  readonly socket: NodeSocket;
  /** The TLS socket over this stream, which is told of a failure in place of `socket`. */
  readonly secured: NodeSocket | undefined;
  reading: boolean;
  readStop(): number;
}
