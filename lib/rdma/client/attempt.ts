// One address of a connect, over RDMA. If that fails, the call that Node meant to make on its TCP handle is made with
// the same request, so that nothing set up before the connection is lost.
import type { Settings } from '../../config/settings.js';
import { Cause, type Failure } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import type { NodeSocket as BaseSocket } from '../../platform/node-internals.js';
import { type FallbackReason, reason } from '../../platform/reasons.js';
import { Scope } from '../../platform/scope.js';
import {
  type ConnectMethod,
  type ConnectRequest,
  type Handle,
  IS_STREAM_BASE,
  kAsyncId,
  kOwner,
  type NodeTlsSocket,
  streamBeneath,
  type TcpHandle,
  type TcpStream,
} from '../node-internals.js';
import { onEstablishedOnRdma } from '../socket.js';
import { forward, successorOf } from '../stream/forward.js';
import { SdpHandle } from '../stream/handle.js';
import { canMoveTls, followEngines, moveTls, moveTlsAbove } from '../stream/tls.js';
import { Deadlines } from './deadlines.js';
import { Dial, type DialClient } from './dial.js';

/** The connect that is tried, as net/client/attempt.ts has it. */
export interface Connect {
  readonly socket: BaseSocket;
  readonly tcp: TcpHandle;
  readonly method: ConnectMethod;
  readonly request: ConnectRequest;
  readonly address: string;
  readonly port: number;
  readonly settings: Settings;
  readonly mayUseTcp: boolean;
  readonly shmFailure: Failure | undefined;
  readonly timePerAddress: number | undefined;
  /** Goes on over TCP, if it may. Gives 0 or an errno. */
  onSdpFailed(failure: Failure): number;
}

/** Whether TLS or HTTP/2 has taken up the socket while it connected. Unset if that may have been missed. */
const kConsumed = Symbol('sdp-net consumed');
const kAttempt = Symbol('sdp-net attempt');
const attemptOn = (tcp: Handle | null) => tcp?.[kAttempt] as RdmaAttempt | undefined;

/** TLS and HTTP/2 may take up a socket that is still connecting. The only sign is that they ask its handle this. */
const NOTES_CONSUMER = {
  configurable: true,
  get(this: Handle): boolean {
    (this[kOwner] as BaseSocket)[kConsumed] = true;
    followEngines();
    return true;
  },
};

/** For each call of a socket's connect(). */
export function prepareSocket(socket: BaseSocket): void {
  socket[kConsumed] = false;
}

/** For each handle that a connecting socket has. */
export function prepareToDial(handle: Handle): void {
  Object.defineProperty(handle, IS_STREAM_BASE, NOTES_CONSUMER);
}

/** The errno for a second connect() on a handle whose first has gone to RDMA, or 0. */
export function whyBusy(tcp: Handle): number {
  if (successorOf(tcp)) return errno('EISCONN');
  return attemptOn(tcp)?.dial ? errno('EALREADY') : 0;
}

/** Makes a TCP handle's close() end the dial, or later the connection, that has taken the handle's place. */
const cancelling = (close: Handle['close']) =>
  function (this: Handle, callback?: () => void): void {
    attemptOn(this)?.dial?.cancel();
    const successor = successorOf(this);
    if (successor) successor.close(callback);
    else close.call(this, callback);
  };

/** Starts the dial, or gives a failure that is known at once. */
export function dial(connect: Connect): (Failure & { reason?: FallbackReason }) | undefined {
  const { socket, tcp, request } = connect;
  // A socket that was given a descriptor must connect from that descriptor's address.
  const isInherited = tcp.fd >= 0 && !request.localAddress && !request.localPort;
  const isTied = socket[kConsumed] === undefined || (tcp !== socket._handle && !canMoveTls(socket));
  if (!isInherited && !isTied) return new RdmaAttempt(connect).start();
  return { cause: Cause.System, errno: errno('ENOTSUP'), detail: '', reason: reason('SDP_SHARED_PORT') };
}

class RdmaAttempt implements DialClient {
  deadlines: Deadlines | undefined;
  dial: Dial | undefined;
  private readonly scope = new Scope('SDPCONNECTWRAP');

  constructor(private readonly connect: Connect) {}

  start(): Failure | undefined {
    const { socket, tcp, request, address, port, settings, mayUseTcp, shmFailure } = this.connect;
    const localAddress = request.localAddress || '0.0.0.0';
    const localPort = request.localPort || 0;
    const limit = mayUseTcp ? settings.rdmaFallbackDelay : -1;
    this.dial = new Dial({ address, port, localAddress, localPort, settings, shmFailure, limit }, this);
    const failure = this.dial.start();
    if (failure) return failure;
    tcp[kAttempt] = this;
    if (mayUseTcp) this.deadlines = new Deadlines(socket, request, this.connect.timePerAddress);
    tcp.close = cancelling(tcp.close);
    return undefined;
  }

  onDialed(id: number): void {
    this.dial = undefined;
    this.scope.runInAsyncScope(() => {
      const { socket, request, settings, method } = this.connect;
      const tcp = this.connect.tcp as TcpStream;
      this.deadlines?.end();
      // The handle lives as long as the connection, and this need not.
      tcp[kAttempt] = undefined;
      // For a localAddress alone, Node has bound a port that the connection does not use.
      const keepsTcp = !request.localAddress || Boolean(request.localPort);
      const handle = new SdpHandle(id, settings, keepsTcp ? tcp : undefined);
      handle.mapsIpv4 = method === 'connect6';
      adopt(socket, tcp, handle);
      if (!keepsTcp) tcp.close();
      forward(tcp, handle);
      onEstablishedOnRdma(socket, handle);
      this.complete(0);
    });
  }

  onDialFailed(failure: Failure): void {
    this.dial = undefined;
    this.scope.runInAsyncScope(() => {
      const { request } = this.connect;
      const { oncomplete } = request;
      request.oncomplete = (...args) => {
        this.deadlines?.end();
        oncomplete?.apply(request, args);
      };
      this.deadlines?.startTcp();
      const status = this.connect.onSdpFailed(failure);
      if (status !== 0) this.complete(status);
    });
  }

  private complete(status: number): void {
    const { request, socket } = this.connect;
    request.oncomplete?.(status, socket._handle as object, request, true, true);
  }
}

function adopt(socket: BaseSocket, tcp: TcpStream, handle: SdpHandle): void {
  handle[kOwner] = socket;
  if (!tcp.hasRef()) handle.unref();
  if (socket._handle !== tcp) {
    moveTls(socket as NodeTlsSocket, handle);
    return;
  }
  handle.onread = tcp.onread;
  if (socket[kConsumed]) handle.connection.markConsumed();
  socket._handle = handle;
  socket[kAsyncId] = handle.getAsyncId();
  moveTlsAbove(socket);
}

/** A connecting socket's timeout has passed. Runs `onTimeout`, unless the time went on a dial. */
export function afterTimeout(socket: BaseSocket, onTimeout: () => void): void {
  const deadlines = attemptOn(socket._handle && streamBeneath(socket._handle))?.deadlines;
  if (deadlines) deadlines.onSocketTimeout(socket, onTimeout);
  else onTimeout();
}
