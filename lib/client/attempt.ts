// Steps into node:net's connect at the last moment. Node has checked the arguments, looked up the name and picked an
// address, and is about to call its TCP handle's connect(). SDP is tried in its place; if that fails, the real call
// is made with the same request, so that nothing set up before the connection is lost.
import { AsyncResource } from 'node:async_hooks';
import { getDefaultAutoSelectFamilyAttemptTimeout } from 'node:net';
import type { Failure, SdpTransport } from '../binding.js';
import { errno } from '../errors.js';
import {
  type ConnectRequest,
  isTcpHandle,
  kAsyncId,
  kOwner,
  type NodeSocket,
  type NodeTlsSocket,
  streamBeneath,
  type TcpHandle,
  unavailable,
} from '../node-internals.js';
import { transportsFor } from '../options/choice.js';
import type { Settings } from '../options/configure.js';
import { explainNextError, type FallbackReason, reason, reasonFor } from '../reasons.js';
import { onEstablished, stateOf } from '../socket-state.js';
import { SdpHandle } from '../stream/handle.js';
import { canMoveTls, followTls, moveTls, moveTlsAbove } from '../tls.js';
import { Dial, type DialClient } from './dial.js';

type ConnectMethod = 'connect' | 'connect6';

const kConsumed = Symbol('sdp-net consumed');

const attempts = new WeakMap<TcpHandle, Attempt>();

class Attempt implements DialClient {
  /** Set once the dial has outlasted Node's call. */
  private scope: AsyncResource | undefined;
  private readonly settings: Settings;
  private readonly transports: readonly string[];
  private dial: Dial | undefined;
  /** While Node's call is still on the stack, a failure is returned to it. */
  private syncStatus: number | undefined = 0;

  constructor(
    private readonly socket: NodeSocket,
    private readonly tcp: TcpHandle,
    private readonly method: ConnectMethod,
    private readonly request: ConnectRequest,
    private readonly address: string,
    private readonly port: number,
  ) {
    this.settings = stateOf(socket).settings as Settings;
    this.transports = transportsFor(this.settings, 'client', address, port);
  }

  start(): number {
    const { address, port, settings, transports, request } = this;
    if (attempts.get(this.tcp)?.dial) return errno('EALREADY');
    // A socket that was given a descriptor must connect from that descriptor's address.
    const inherited = this.tcp.fd >= 0 && !request.localAddress && !request.localPort;
    if (transports[0] === 'tcp') this.useTcp(undefined);
    else if (inherited) this.giveUp(reason('SDP_SHARED_PORT'), errno('ENOTSUP'));
    else if (unavailable) this.giveUp(unavailable, errno('ENOTSUP'));
    else {
      const localAddress = request.localAddress || '0.0.0.0';
      const localPort = request.localPort || 0;
      this.dial = new Dial(
        { address, port, localAddress, localPort, settings, transports, limit: this.limit() },
        this,
      );
      this.dial.start();
      if (this.dial) this.awaitDial();
    }
    const status = this.syncStatus as number;
    this.syncStatus = undefined;
    return status;
  }

  private limit(): number {
    if (!this.transports.includes('tcp')) return -1;
    const { fallbackDelay } = this.settings.options;
    if (!this.socket.autoSelectFamilyAttemptedAddresses) return fallbackDelay;
    // Node will move on to the next address, so TCP must be left time to reach this one.
    const allowed = stateOf(this.socket).attemptTimeout ?? getDefaultAutoSelectFamilyAttemptTimeout();
    return Math.min(fallbackDelay, allowed / 2);
  }

  private awaitDial(): void {
    const { tcp } = this;
    attempts.set(tcp, this);
    this.scope = new AsyncResource('SDPCONNECTWRAP');
    const close = tcp.close;
    tcp.close = (callback) => {
      this.dial?.cancel();
      close.call(tcp, callback);
    };
  }

  onDialed(id: number, transport: SdpTransport): void {
    this.dial = undefined;
    (this.scope as AsyncResource).runInAsyncScope(() => {
      const handle = new SdpHandle(id, transport, this.settings);
      handle.mapsIpv4 = this.method === 'connect6';
      this.adopt(handle);
      onEstablished(this.socket, handle);
      this.complete(0);
    });
  }

  private adopt(handle: SdpHandle): void {
    const { socket, tcp } = this;
    handle[kOwner] = socket;
    if (!tcp.hasRef()) handle.unref();
    if (socket._handle === tcp) {
      handle.onread = tcp.onread;
      if (socket[kConsumed]) handle.markConsumed();
      socket._handle = handle;
      socket[kAsyncId] = handle.getAsyncId();
      moveTlsAbove(socket);
    } else {
      moveTls(socket as NodeTlsSocket, handle);
    }
    if (this.request.localPort) handle.portHolder = tcp;
    else tcp.close();
  }

  onDialFailed(failure: Failure): void {
    this.dial = undefined;
    if (this.scope) this.scope.runInAsyncScope(this.giveUp, this, reasonFor(failure), failure.errno);
    else this.giveUp(reasonFor(failure), failure.errno);
  }

  private giveUp(reason: FallbackReason, status: number): void {
    if (this.transports.includes('tcp')) {
      this.useTcp(reason);
      return;
    }
    explainNextError(this.socket, reason, () => !stateOf(this.socket).transport);
    if (this.syncStatus === undefined) this.complete(status);
    // As TCP's refusal does, it comes from the loop.
    else setImmediate(() => tcpOf(this.socket) === this.tcp && this.complete(status));
  }

  private useTcp(reason: FallbackReason | undefined): void {
    const { socket, request, tcp } = this;
    const complete = request.oncomplete;
    request.oncomplete = (status, ...rest) => {
      if (status === 0 && socket.connecting) onEstablished(socket, undefined, reason);
      complete?.call(request, status, ...rest);
    };
    const connect: TcpHandle[ConnectMethod] = Object.getPrototypeOf(tcp)[this.method];
    const status = connect.call(tcp, request, this.address, this.port);
    if (this.syncStatus !== undefined) this.syncStatus = status;
    else if (status !== 0) this.complete(status);
  }

  private complete(status: number): void {
    this.request.oncomplete?.(status, this.socket._handle as object, this.request, true, true);
  }
}

const tcpOf = (socket: NodeSocket) => socket._handle && streamBeneath(socket._handle);

const NOTES_CONSUMER = {
  configurable: true,
  get(this: TcpHandle): boolean {
    (this[kOwner] as NodeSocket)[kConsumed] = true;
    followTls();
    return true;
  },
};

/** TLS and HTTP/2 may take up a socket that is still connecting. The only sign is that they ask its handle this. */
export function watchForConsumer(socket: NodeSocket): void {
  socket[kConsumed] = false;
  const handle = socket._handle;
  if (handle && !(handle instanceof SdpHandle)) Object.defineProperty(handle, 'isStreamBase', NOTES_CONSUMER);
}

/** The socket's 'connectionAttempt' listener. */
export function onConnectionAttempt(this: NodeSocket, _address: string, _port: number, family: number): void {
  const tcp = tcpOf(this);
  if (!isTcpHandle(tcp) || (family !== 4 && family !== 6)) return;
  if (tcp !== this._handle && !canMoveTls(this) && !unavailable) return;
  // Each further address gets a new handle.
  if (!this[kConsumed] && !Object.hasOwn(this._handle as object, 'isStreamBase')) watchForConsumer(this);
  const method = family === 4 ? 'connect' : 'connect6';
  tcp[method] = (request, address, port) => new Attempt(this, tcp, method, request, address, port).start();
}
