// The far side of a relay. The socket is plain TCP, and works without this, but would show the relay's addresses.
import net from 'node:net';
import type { Endpoint } from '../../platform/binding.js';
import { errno, errnoError } from '../../platform/errors.js';
import { os } from '../../platform/os-calls.js';
import { kDeserialize, kOwner, type NodeSocket, TCP, type TcpStream } from '../node-internals.js';

/** libuv reports a clean end when it finds data and a reset in one poll. This asks the kernel which it was. */
export function distrustEnd(socket: NodeSocket, tcp: TcpStream): void {
  const { push } = socket;
  socket.push = function (chunk, encoding) {
    if (chunk !== null || os.takeSocketError(tcp.fd) !== errno('ECONNRESET'))
      return push.call(this, chunk, encoding);
    this.destroy(errnoError(errno('ECONNRESET'), 'read'));
    return false;
  };
}

const answerWith = (endpoint: Endpoint) => (out: Partial<Endpoint>) => {
  Object.assign(out, endpoint);
  return 0;
};

/** If `handle` is a relay's, makes it answer for the connection behind it. */
export function recognize(handle: unknown): void {
  if (!(handle instanceof TCP) || Object.hasOwn(handle, 'getpeername')) return;
  const addresses = os.relayedAddresses(handle.fd);
  if (!addresses) return;
  handle.getsockname = answerWith(addresses.local);
  handle.getpeername = answerWith(addresses.remote);
  // It may have no socket yet, and reads nothing before the loop turns.
  process.nextTick(() => handle[kOwner] && distrustEnd(handle[kOwner] as NodeSocket, handle));
}

/** Watches for descriptors that become sockets by number, or come from another thread. net/arrivals.ts sees the rest. */
export function watchForRelays(): void {
  const { open } = TCP.prototype;
  TCP.prototype.open = function (fd) {
    const status = open.call(this, fd);
    recognize(this);
    return status;
  };

  if (kDeserialize) {
    const deserialize = Reflect.get(net.Socket.prototype, kDeserialize);
    Reflect.set(net.Socket.prototype, kDeserialize, function (this: NodeSocket, data: unknown) {
      deserialize.call(this, data);
      recognize(this._handle);
    });
  }
}
