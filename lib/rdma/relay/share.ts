// Moves a socket that stays open here onto a relay's TCP handle. Node can then share it as it does any other.
import { kAsyncId, kBuffer, kOwner, type SocketInternals, type TcpStream } from '../node-internals.js';
import type { SdpHandle } from '../stream/handle.js';
import { startRelay } from './relay.js';

function countFrom(tcp: TcpStream, counter: 'bytesRead' | 'bytesWritten', start: number): void {
  Object.defineProperty(tcp, counter, {
    get: () => start + Reflect.get(Object.getPrototypeOf(tcp), counter, tcp),
  });
}

/** Gives the new handle of `handle`'s socket, or an errno. */
export function moveToRelay(handle: SdpHandle): TcpStream | number {
  const socket = handle.socket as SocketInternals;
  const { onread, reading, bytesRead, bytesWritten } = handle;
  const referenced = handle.hasRef();
  const tcp = startRelay(handle);
  if (typeof tcp === 'number') return tcp;

  tcp[kOwner] = socket;
  tcp.onread = onread;
  countFrom(tcp, 'bytesRead', bytesRead);
  countFrom(tcp, 'bytesWritten', bytesWritten);
  socket._handle = tcp;
  socket[kAsyncId] = tcp.getAsyncId();
  if (socket[kBuffer]) tcp.useUserBuffer(socket[kBuffer] as Uint8Array);
  if (socket.parser?._consumed) {
    socket.parser.unconsume();
    socket.parser.consume(tcp);
  }
  if (!referenced) tcp.unref();
  tcp.reading = reading;
  if (reading && !socket._readableState.ended) tcp.readStart();
  return tcp;
}
