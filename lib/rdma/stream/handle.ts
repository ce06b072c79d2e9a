// An SDP connection in the shape of a libuv TCP handle. With it in place, node:net's own code runs the socket: the
// order of events, timeouts, half close and errors are Node's, in whichever version is running.
import type { Settings } from '../../config/settings.js';
import type { Endpoint } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import {
  type Handle,
  JSStream,
  kOwner,
  type NodeSocket,
  streamBeneath,
  type TcpStream,
} from '../node-internals.js';
import { Connection } from './connection.js';
import type { Owner } from './owner.js';
import { StandIn } from './stand-in.js';
import { followEngines } from './tls.js';

// What Linux waits before the first probe, for a program that names no delay.
const DEFAULT_KEEP_ALIVE_SECONDS = 7200;

/** A TLS engine would ask the native stream, which has none. */
const DESCRIPTOR_BENEATH = {
  configurable: true,
  get(this: Handle): number {
    return (streamBeneath(this) as SdpHandle).fd;
  },
};

export class SdpHandle extends JSStream implements Handle, Owner {
  readonly connection: Connection;
  /** Whether IPv4 addresses show as ::ffff:a.b.c.d, as they do on an IPv6 socket. */
  mapsIpv4 = false;
  isShutDown = false;
  declare reading: boolean;
  private readonly standIn: StandIn;
  private tlsSocket: NodeSocket | undefined;

  /** `first` is the TCP handle that a client had while it connected. */
  constructor(id: number, settings: Settings, first?: TcpStream) {
    super();
    this.connection = new Connection(id, settings, this);
    this.standIn = new StandIn(this, first);
  }

  get secured(): NodeSocket | undefined {
    return this.tlsSocket;
  }

  set secured(socket: NodeSocket) {
    this.tlsSocket = socket;
    Object.defineProperty(socket._handle, 'fd', DESCRIPTOR_BENEATH);
  }

  get socket(): NodeSocket {
    return this[kOwner] as NodeSocket;
  }

  // The rest is called by Node, and by libraries that reach below net.Socket.

  /** Node asks this before it attaches a native reader, and there is no other sign that it has. */
  get isStreamBase(): boolean {
    this.connection.markConsumed();
    followEngines();
    return true;
  }

  get fd(): number {
    const local = this.connection.address(false);
    return local ? this.standIn.descriptor(this.mapsIpv4 || local.family === 'IPv6') : errno('EBADF');
  }

  get bytesRead(): number {
    return this.connection.received;
  }

  get bytesWritten(): number {
    return this.connection.writer.bytesWritten;
  }

  get writeQueueSize(): number {
    return this.connection.writer.queuedBytes || 0;
  }

  readStart(): number {
    this.connection.setReading(true);
    return 0;
  }

  readStop(): number {
    this.connection.setReading(false);
    return 0;
  }

  onreadstart(): number {
    return this.readStart();
  }

  onreadstop(): number {
    return this.readStop();
  }

  onwrite(request: object, buffers: Uint8Array[]): number {
    return this.connection.write(request, buffers);
  }

  onshutdown(request: object): number {
    if (this.isShutDown) return errno('ENOTCONN');
    this.isShutDown = true;
    return this.connection.shutDown(request);
  }

  isClosing(): boolean {
    return this.connection.closed;
  }

  close(callback?: () => void, reset = false): void {
    if (this.connection.closed) return;
    this.connection.close(reset, callback);
    this.standIn.close();
  }

  reset(callback?: () => void): number {
    this.close(callback, true);
    return 0;
  }

  ref(): void {
    this.setReferenced(true);
  }

  unref(): void {
    this.setReferenced(false);
  }

  hasRef(): boolean {
    // An async hook may ask from within the constructor of JSStream.
    return this.connection === undefined || (this.connection.referenced && !this.connection.closed);
  }

  private setReferenced(referenced: boolean): void {
    if (this.connection.closed) return;
    this.connection.setReferenced(referenced);
    this.standIn.setReferenced(referenced);
  }

  getsockname(out: Partial<Endpoint>): number {
    return this.describe(out, false);
  }

  getpeername(out: Partial<Endpoint>): number {
    return this.describe(out, true);
  }

  private describe(out: Partial<Endpoint>, ofPeer: boolean): number {
    const endpoint = this.connection.address(ofPeer);
    if (!endpoint) return errno('EBADF');
    const { address, family, port } = endpoint;
    const mapped = this.mapsIpv4 && family === 'IPv4';
    out.address = mapped ? `::ffff:${address}` : address;
    out.family = mapped ? 'IPv6' : family;
    out.port = port;
    return 0;
  }

  /** For a program that calls connect() on a socket that has connected. */
  connect(): number {
    return errno('EISCONN');
  }

  connect6(): number {
    return errno('EISCONN');
  }

  bind(): number {
    return errno('EINVAL');
  }

  bind6(): number {
    return errno('EINVAL');
  }

  /** SDP never delays a write to wait for an acknowledgement. */
  setNoDelay(): number {
    return 0;
  }

  setBlocking(): number {
    return 0;
  }

  setKeepAlive(enable: boolean, seconds: number): number {
    this.connection.setKeepAlive(enable ? 1000 * (seconds > 0 ? seconds : DEFAULT_KEEP_ALIVE_SECONDS) : 0);
    return 0;
  }

  /** An http.Agent reuses the socket in a new context. */
  override asyncReset(resource: object): void {
    super.asyncReset(resource);
    this.connection.renewScope();
  }
}
