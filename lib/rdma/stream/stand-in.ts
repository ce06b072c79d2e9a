// Each SDP connection keeps a real TCP handle that never connects. It costs no descriptor and never holds the loop, but
// it puts the socket in Node's lists of handles and in async hooks, where metrics and leak finders look for it.

import { os } from '../../platform/os-calls.js';
import { type Handle, kOwner, newTcpHandle, TCP, type TcpStream } from '../node-internals.js';

const byDescriptor = new Map<number, Handle>();

/** The SDP handle whose `fd` this is. */
export const handleWithDescriptor = (fd: number): Handle | undefined => byDescriptor.get(fd);

// It calls TCP's own methods, since those of a client's first handle lead back to the SDP handle.
export class StandIn {
  private readonly tcp: TcpStream;
  private fd = -1;

  /** A client brings its first handle, which holds its localPort, and which a leak finder has traced to its connect(). */
  constructor(
    private readonly owner: Handle,
    first: TcpStream | undefined,
  ) {
    this.tcp = first ?? newTcpHandle();
    // Node follows owners to the last, which is the socket.
    if (!first) this.tcp[kOwner] = owner;
  }

  /** A TCP socket for addons to set options on, opened when first asked for. It carries no data. */
  descriptor(ipv6: boolean): number {
    if (this.fd >= 0) return this.fd;
    this.fd = Reflect.get(TCP.prototype, 'fd', this.tcp);
    if (this.fd < 0) {
      this.fd = os.openTcpSocket(ipv6);
      if (this.fd < 0) return this.fd;
      TCP.prototype.open.call(this.tcp, this.fd);
    }
    byDescriptor.set(this.fd, this.owner);
    return this.fd;
  }

  setReferenced(referenced: boolean): void {
    (referenced ? TCP.prototype.ref : TCP.prototype.unref).call(this.tcp);
  }

  close(): void {
    if (this.fd >= 0) byDescriptor.delete(this.fd);
    // It is listed until the loop has finished closing it, which may be after the socket's 'close'.
    this.setReferenced(false);
    TCP.prototype.close.call(this.tcp);
  }
}
