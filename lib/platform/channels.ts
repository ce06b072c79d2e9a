// What sdp-net tells those who listen: diagnostics channels, and NODE_DEBUG=sdp.
import { channel } from 'node:diagnostics_channel';
import { debuglog } from 'node:util';

/** `{ socket, reason }`, when a connection is made over TCP, or returns to it, where SDP was allowed. */
export const fallbackChannel = channel('sdp-net:fallback');
/** `{ socket, sendSize, recvSize }`, when a connection's buffers have changed size. */
export const resizeChannel = channel('sdp-net:resize');
/** `{ socket, from, to }`, when a stream has joined SDP late, left it, or moved to a new path. */
export const transportChangeChannel = channel('sdp-net:transportchange');

export const debug = debuglog('sdp');
