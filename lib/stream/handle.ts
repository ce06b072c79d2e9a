// An SDP connection in the shape of a libuv TCP handle. With it in place, node:net's own code runs the socket: the
// order of events, timeouts, half close and errors are Node's, in whichever version is running.
import { AsyncResource } from 'node:async_hooks';
import {
  type Endpoint,
  Event,
  type Failure,
  native,
  type Receiver,
  receivers,
  type SdpTransport,
} from '../binding.js';
import { debug, resizeChannel } from '../channels.js';
import { errno, errnoError } from '../errors.js';
import {
  type Handle,
  HTTP2_WRITE_DONE,
  isNativeWrite,
  JSStream,
  kOwner,
  type NodeSocket,
  unavailable,
} from '../node-internals.js';
import type { Settings } from '../options/configure.js';
import { followTls } from '../tls.js';
import type { SdpInfo } from '../types.js';
import { deliverToConsumer, deliverToSocket } from './reader.js';
import { Writer } from './writer.js';

// What Linux waits before the first probe, for a program that names no delay.
const DEFAULT_KEEP_ALIVE_SECONDS = 7200;

export class SdpHandle extends JSStream implements Handle, Receiver {
  readonly writer: Writer;
  received = 0;
  /** Whether native code of Node's may be reading this stream. */
  private consumed = false;
  /** Whether IPv4 addresses show as ::ffff:a.b.c.d, as they do on an IPv6 socket. */
  mapsIpv4 = false;
  /** The TLS socket over this stream, which is told of a failed read in place of the owner. */
  secured: NodeSocket | undefined;
  /** A bound TCP handle that keeps localPort from other sockets. */
  portHolder: Handle | undefined;
  declare reading: boolean;
  private scope = new AsyncResource('SDPWRAP');
  private closed = false;
  private carriesHttp2 = false;
  private referenced = true;
  private onClose: (() => void) | undefined;

  constructor(
    readonly id: number,
    readonly transport: SdpTransport,
    readonly settings: Settings,
  ) {
    super();
    this.writer = new Writer(this);
    receivers[id] = this;
  }

  get socket(): NodeSocket {
    return this[kOwner] as NodeSocket;
  }

  onEvent(event: Event, value: number | Failure): void {
    if (event === Event.Readable && this.consumed) deliverToConsumer(this, value as number);
    else if (event === Event.Readable)
      this.scope.runInAsyncScope(deliverToSocket, null, this, value as number);
    else this.scope.runInAsyncScope(this.onRareEvent, this, event, value);
  }

  private onRareEvent(event: Event, value: number | Failure): void {
    if (debug.enabled && event !== Event.Writable && event !== Event.Pinged) {
      debug('stream %d: %s %o', this.id, Event[event], value || '');
    }
    switch (event) {
      case Event.Writable:
        (this.secured ?? this.socket)._unrefTimer();
        this.writer.resume();
        break;
      case Event.Pinged:
        this.writer.resume();
        break;
      case Event.End:
        this.emitEOF();
        break;
      case Event.ReadFailed:
        this.fail((value as Failure).errno, 'read', (value as Failure).detail);
        break;
      case Event.ShutDown:
        // node:net ignores this status, but a stream that lost bytes must not seem to have finished.
        // HTTP/2 hears of no failed write on TCP either: its own framing tells what was cut short.
        if (value !== 0 && !this.carriesHttp2) this.fail(value as number, 'write');
        this.writer.onShutDown(value as number);
        break;
      case Event.Resized:
        this.publishResize();
        break;
      case Event.Closed:
        this.writer.cancel();
        this.onClose?.();
        break;
    }
  }

  private fail(number: number, syscall: string, detail?: string): void {
    (this.secured ?? this.socket).destroy(errnoError(number, syscall, detail));
  }

  private publishResize(): void {
    if (!resizeChannel.hasSubscribers) return;
    const { sendSize, recvSize } = native.info(this.id);
    resizeChannel.publish({ socket: this.socket, sendSize, recvSize });
  }

  markConsumed(): void {
    if (!this.closed) native.setConsumed(this.id);
    this.consumed = true;
  }

  info(): SdpInfo | undefined {
    if (this.closed) return undefined;
    const { cmResponseTimeout, maxCmRetries, cmAcceptTimeout } = this.settings.options;
    return {
      transport: this.transport,
      ...native.info(this.id),
      cmResponseTimeout,
      maxCmRetries,
      cmAcceptTimeout,
    };
  }

  // The rest is called by Node.

  /** Node asks this before it attaches a native reader, and there is no other sign that it has. */
  get isStreamBase(): boolean {
    this.markConsumed();
    followTls();
    return true;
  }

  get bytesRead(): number {
    return this.received;
  }

  get bytesWritten(): number {
    return this.writer.bytesWritten;
  }

  get writeQueueSize(): number {
    return this.writer.queuedBytes;
  }

  readStart(): number {
    if (!this.closed) native.setReading(this.id, true);
    return 0;
  }

  readStop(): number {
    if (!this.closed) native.setReading(this.id, false);
    return 0;
  }

  onreadstart(): number {
    return this.readStart();
  }

  onreadstop(): number {
    return this.readStop();
  }

  onwrite(request: object, buffers: Uint8Array[]): number {
    for (const buffer of buffers) {
      if (buffer.length > 0) this.writer.append(buffer, 'buffer');
    }
    // While a write is pending, an HTTP/2 session reads nothing, and if it is destroyed sends no GOAWAY.
    this.carriesHttp2 = !this.secured && !unavailable && isNativeWrite(request);
    if (this.writer.commit() && this.carriesHttp2) return HTTP2_WRITE_DONE;
    return this.writer.enqueue(request, false);
  }

  onshutdown(request: object): number {
    return this.closed ? errno('ENOTCONN') : this.writer.enqueue(request, true);
  }

  isClosing(): boolean {
    return this.closed;
  }

  close(callback?: () => void, reset = false): void {
    if (this.closed) return;
    if (debug.enabled) debug('stream %d: %s', this.id, reset ? 'reset' : 'close');
    this.writer.settle();
    this.closed = true;
    this.onClose = callback;
    native.close(this.id, reset);
    this.portHolder?.close();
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
    return this.referenced;
  }

  private setReferenced(referenced: boolean): void {
    if (!this.closed && referenced !== this.referenced) native.setReferenced(this.id, referenced);
    this.referenced = referenced;
  }

  getsockname(out: Partial<Endpoint>): number {
    return this.describe(out, false);
  }

  getpeername(out: Partial<Endpoint>): number {
    return this.describe(out, true);
  }

  private describe(out: Partial<Endpoint>, ofPeer: boolean): number {
    if (this.closed) return errno('EBADF');
    const { address, family, port } = native.address(this.id, ofPeer);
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

  setKeepAlive(enable: boolean, seconds: number): number {
    if (!this.closed && this.transport === 'rdma') {
      native.setKeepAlive(this.id, enable ? 1000 * (seconds > 0 ? seconds : DEFAULT_KEEP_ALIVE_SECONDS) : 0);
    }
    return 0;
  }

  /** An http.Agent reuses the socket in a new context. */
  override asyncReset(resource: object): void {
    super.asyncReset(resource);
    this.scope = new AsyncResource('SDPWRAP');
  }
}
