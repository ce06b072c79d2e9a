// One stream of the addon's: its id, where its events go, and its lifetime. The id is never used after close().
import type { Settings } from '../../config/settings.js';
import {
  type Endpoint,
  Event,
  Fabric,
  type Failure,
  native,
  type Receiver,
  receivers,
} from '../../platform/binding.js';
import { debug, resizeChannel, transportChangeChannel } from '../../platform/channels.js';
import { errno, errnoError } from '../../platform/errors.js';
import { Scope } from '../../platform/scope.js';
import type { SdpInfo } from '../../platform/types.js';
import { HTTP2_WRITE_DONE, isNativeWrite } from '../node-internals.js';
import type { Owner } from './owner.js';
import { deliverToConsumer, deliverToSocket } from './reader.js';
import { Writer } from './writer.js';

export class Connection implements Receiver {
  readonly writer: Writer;
  transport: SdpInfo['transport'] = 'rdma';
  received = 0;
  closed = false;
  referenced = true;
  /** Whether native code of Node's may be reading this stream. */
  private consumed = false;
  private scope = new Scope('SDPWRAP');
  private carriesHttp2 = false;
  private onClose: (() => void) | undefined;

  constructor(
    readonly id: number,
    readonly settings: Settings,
    readonly owner: Owner,
  ) {
    this.writer = new Writer(id, owner, settings.options.zeroCopyThreshold);
    receivers[id] = this;
  }

  onEvent(event: Event, value: number | Failure): void {
    if (event === Event.Readable && this.consumed) deliverToConsumer(this, value as number);
    else if (event === Event.Readable)
      this.scope.runInAsyncScope(deliverToSocket, null, this, value as number);
    else this.scope.runInAsyncScope(this.onRareEvent, this, event, value);
  }

  private onRareEvent(event: Event, value: number | Failure): void {
    if (debug.enabled && event !== Event.WriteReady && event !== Event.Deferred) {
      debug('stream %d: %s %o', this.id, Event[event], value || '');
    }
    switch (event) {
      case Event.WriteReady:
        this.onWriteReady(value as number);
        break;
      case Event.Deferred:
        this.writer.finishDeferred();
        break;
      case Event.End:
        this.owner.emitEOF();
        break;
      case Event.ReadFailed:
        this.fail((value as Failure).errno, 'read', (value as Failure).detail);
        break;
      case Event.Resized:
        this.publishResize();
        break;
      case Event.Moved:
        this.onMoved(value === Fabric.Tcp ? 'tcp' : 'rdma');
        break;
      case Event.Closed:
        this.writer.cancel();
        this.onClose?.();
        break;
    }
  }

  private onWriteReady(result: number): void {
    const { ending } = this.writer;
    if (!ending) (this.owner.secured ?? this.owner.socket)._unrefTimer();
    // node:net ignores a shutdown's status, but a stream that lost bytes must not seem to have finished.
    // HTTP/2 hears of no failed write on TCP either: its own framing tells what was cut short.
    if (ending && result !== 0 && !this.carriesHttp2) this.fail(result, 'write');
    if (!this.closed) this.writer.resume(result);
  }

  private fail(number: number, syscall: string, detail?: string): void {
    (this.owner.secured ?? this.owner.socket).destroy(errnoError(number, syscall, detail));
  }

  private publishResize(): void {
    if (!resizeChannel.hasSubscribers) return;
    const { sendSize, recvSize } = native.info(this.id);
    resizeChannel.publish({ socket: this.owner.socket, sendSize, recvSize });
  }

  private onMoved(to: SdpInfo['transport']): void {
    if (this.closed) return;
    const from = this.transport;
    this.transport = to;
    const { socket, secured } = this.owner;
    if (transportChangeChannel.hasSubscribers) transportChangeChannel.publish({ socket, from, to });
    socket.emit('transportchange', { from, to });
    if (secured && secured !== socket) secured.emit('transportchange', { from, to });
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

  address(ofPeer: boolean): Endpoint | undefined {
    return this.closed ? undefined : native.address(this.id, ofPeer);
  }

  setReading(reading: boolean): void {
    if (!this.closed) native.setReading(this.id, reading);
  }

  setReferenced(referenced: boolean): void {
    if (!this.closed && referenced !== this.referenced) native.setReferenced(this.id, referenced);
    this.referenced = referenced;
  }

  /** 0 turns it off. */
  setKeepAlive(milliseconds: number): void {
    if (!this.closed) native.setKeepAlive(this.id, milliseconds);
  }

  /** Later events come in the async context of this call. */
  renewScope(): void {
    this.scope = new Scope('SDPWRAP');
  }

  /** A write request of Node's: from TLS, HTTP/2, or a socket whose write must wait. */
  write(request: object, buffers: Uint8Array[]): number {
    for (const buffer of buffers) {
      if (buffer.length > 0) this.writer.append(buffer, 'buffer');
    }
    // While a write is pending, an HTTP/2 session reads nothing, and if it is destroyed sends no GOAWAY.
    this.carriesHttp2 = !this.owner.secured && isNativeWrite(request);
    if (this.writer.commit() && this.carriesHttp2) return HTTP2_WRITE_DONE;
    return this.writer.enqueue(request);
  }

  shutDown(request: object): number {
    if (this.closed) return errno('ENOTCONN');
    this.writer.shutDown(request);
    return 0;
  }

  close(reset: boolean, callback?: () => void): void {
    if (this.closed) return;
    if (debug.enabled) debug('stream %d: %s', this.id, reset ? 'reset' : 'close');
    const truncated = this.writer.stop();
    this.closed = true;
    this.onClose = callback;
    if (truncated && !reset) native.closeTruncated(this.id);
    else native.close(this.id, reset);
  }
}
