// One address of a connect. SDP is tried first. If that fails, the call that Node meant to make on its TCP handle is made
// with the same request, so that nothing set up before the connection is lost.

import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { absolutePath } from '../../config/unix-path.js';
import { onEstablished, onEstablishedOnPath } from '../../observe/established.js';
import { warnOfClient, warnOfPath } from '../../observe/fallback-warnings.js';
import type { Failure, SdpTransport } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import {
  type ConnectRequest,
  type Handle,
  kAsyncId,
  kOwner,
  type NodeSocket,
  type NodeTlsSocket,
  streamBeneath,
  type TcpStream,
  unavailable,
} from '../../platform/node-internals.js';
import { type FallbackReason, reason, reasonFor, reasonForPath } from '../../platform/reasons.js';
import { setImmediate } from '../../platform/timers.js';
import { forward, successorOf } from '../../stream/forward.js';
import { SdpHandle } from '../../stream/handle.js';
import { PathHandle } from '../../stream/path-handle.js';
import { Scope } from '../../stream/scope.js';
import { stateOf } from '../../stream/socket-state.js';
import { moveTls, moveTlsAbove } from '../../stream/tls.js';
import { Deadlines } from './deadlines.js';
import { Dial, type DialClient } from './dial.js';

export type ConnectMethod = 'connect' | 'connect6';

/** Whether TLS or HTTP/2 has taken up the socket while it connected. */
export const kConsumed = Symbol('sdp-net consumed');

/** The port of a Unix path. */
export const NO_PORT = -1;

// For a Unix path, 'tcp' stands for the kernel's own socket, which is always allowed.
const SHM_OR_KERNEL = ['shm', 'tcp'];
const KERNEL_ONLY = ['tcp'];

const kAttempt = Symbol('sdp-net attempt');
const attemptOn = (tcp: Handle | null) => tcp?.[kAttempt] as Attempt | undefined;
const refusals = new WeakMap<NodeSocket, FallbackReason>();

// Node raises a shorter autoSelectFamilyAttemptTimeout to this.
const LEAST_PER_ADDRESS_MS = 10;

function timePerAddress(socket: NodeSocket): number | undefined {
  if (!socket.autoSelectFamilyAttemptedAddresses) return undefined;
  return Math.max(stateOf(socket).attemptTimeout as number, LEAST_PER_ADDRESS_MS);
}

/** Makes a TCP handle's close() end the dial, or later the connection, that has taken the handle's place. */
const cancelling = (close: Handle['close']) =>
  function (this: Handle, callback?: () => void): void {
    attemptOn(this)?.dial?.cancel();
    const successor = successorOf(this);
    if (successor) successor.close(callback);
    else close.call(this, callback);
  };

export class Attempt implements DialClient {
  deadlines: Deadlines | undefined;
  /** Set once the dial has outlasted Node's call. */
  private scope: Scope | undefined;
  private readonly settings: Settings;
  private readonly transports: readonly string[];
  private readonly path: string | undefined;
  dial: Dial | undefined;
  /** While Node's call is still on the stack, a failure is returned to it. */
  private syncStatus: number | undefined = 0;

  constructor(
    private readonly socket: NodeSocket,
    private readonly tcp: TcpStream,
    private readonly method: ConnectMethod,
    private readonly request: ConnectRequest,
    private readonly address: string,
    private readonly port: number,
  ) {
    this.settings = stateOf(socket).settings as Settings;
    this.path = port === NO_PORT ? absolutePath(this.settings, address) : undefined;
    if (port === NO_PORT) this.transports = this.path ? SHM_OR_KERNEL : KERNEL_ONLY;
    else this.transports = transportsFor(this.settings, 'client', address, port);
  }

  start(): number {
    const { port, settings, transports, request } = this;
    const address = this.path ?? this.address;
    if (attemptOn(this.tcp)?.dial) return errno('EALREADY');
    // A socket that was given a descriptor must connect from that descriptor's address.
    const inherited = this.tcp.fd >= 0 && !request.localAddress && !request.localPort;
    if (transports[0] === 'tcp') this.useTcp(undefined);
    else if (inherited) this.giveUp(reason('SDP_SHARED_PORT'), errno('ENOTSUP'));
    else if (unavailable) this.giveUp(unavailable, errno('ENOTSUP'));
    else {
      const localAddress = request.localAddress || '0.0.0.0';
      const localPort = request.localPort || 0;
      const limit = transports.includes('tcp') ? settings.rdmaFallbackDelay : -1;
      this.dial = new Dial({ address, port, localAddress, localPort, settings, transports, limit }, this);
      this.dial.start();
      if (this.dial) this.awaitDial();
    }
    const status = this.syncStatus as number;
    this.syncStatus = undefined;
    return status;
  }

  private awaitDial(): void {
    const { socket, tcp } = this;
    tcp[kAttempt] = this;
    this.scope = new Scope('SDPCONNECTWRAP');
    if (this.transports.includes('tcp'))
      this.deadlines = new Deadlines(socket, this.request, timePerAddress(socket));
    tcp.close = cancelling(tcp.close);
  }

  onDialed(id: number, transport: SdpTransport): void {
    this.dial = undefined;
    (this.scope as Scope).runInAsyncScope(() => {
      const { tcp, request } = this;
      this.deadlines?.end();
      // The handle lives as long as the connection, and this need not.
      tcp[kAttempt] = undefined;
      // For a localAddress alone, Node has bound a port that the connection does not use.
      const keepsTcp = !this.path && (!request.localAddress || Boolean(request.localPort));
      const handle = new (this.path ? PathHandle : SdpHandle)(
        id,
        transport,
        this.settings,
        keepsTcp ? tcp : undefined,
      );
      handle.mapsIpv4 = this.method === 'connect6';
      this.adopt(handle);
      if (!keepsTcp) tcp.close();
      forward(tcp, handle);
      onEstablished(this.socket, handle.connection);
      this.complete(0);
    });
  }

  private adopt(handle: SdpHandle): void {
    const { socket, tcp } = this;
    handle[kOwner] = socket;
    if (!tcp.hasRef()) handle.unref();
    if (socket._handle === tcp) {
      handle.onread = tcp.onread;
      if (socket[kConsumed]) handle.connection.markConsumed();
      socket._handle = handle;
      socket[kAsyncId] = handle.getAsyncId();
      moveTlsAbove(socket);
    } else {
      moveTls(socket as NodeTlsSocket, handle);
    }
  }

  onDialFailed(failure: Failure): void {
    this.dial = undefined;
    const why = this.path ? reasonForPath(failure) : reasonFor(failure);
    if (this.scope) this.scope.runInAsyncScope(this.giveUp, this, why, failure.errno);
    else this.giveUp(why, failure.errno);
  }

  private giveUp(reason: FallbackReason, status: number): void {
    if (this.transports.includes('tcp')) {
      this.useTcp(reason);
      return;
    }
    refusals.set(this.socket, reason);
    if (this.syncStatus === undefined) this.complete(status);
    // As TCP's refusal does, it comes from the loop.
    else setImmediate(() => tcpOf(this.socket) === this.tcp && this.complete(status));
  }

  private useTcp(reason: FallbackReason | undefined): void {
    const { socket, request, tcp } = this;
    const complete = request.oncomplete;
    request.oncomplete = (status, ...rest) => {
      this.deadlines?.end();
      if (status === 0 && socket.connecting) this.onKernelConnected(reason);
      complete?.call(request, status, ...rest);
    };
    this.deadlines?.startTcp();
    const connect: TcpStream[ConnectMethod] = Object.getPrototypeOf(tcp)[this.method];
    const status = connect.call(tcp, request, this.address, this.port);
    if (this.syncStatus !== undefined) this.syncStatus = status;
    else if (status !== 0) this.complete(status);
  }

  private onKernelConnected(reason: FallbackReason | undefined): void {
    const { socket, address, port, path } = this;
    if (port === NO_PORT) onEstablishedOnPath(socket, reason);
    else onEstablished(socket, undefined, reason);
    if (!reason || !this.settings.options.warnOnFallback) return;
    if (path) warnOfPath(path, reason);
    else warnOfClient(address, port, reason);
  }

  private complete(status: number): void {
    this.request.oncomplete?.(status, this.socket._handle as object, this.request, true, true);
  }
}

const tcpOf = (socket: NodeSocket) => socket._handle && streamBeneath(socket._handle);

/** The socket's timeout has passed. Runs `onTimeout`, unless the time went on an SDP attempt. */
export function afterTimeout(socket: NodeSocket, onTimeout: () => void): void {
  const deadlines = socket.connecting && attemptOn(tcpOf(socket))?.deadlines;
  if (deadlines) deadlines.onSocketTimeout(socket, onTimeout);
  else onTimeout();
}

/** Tells on the error of a connect why SDP, which alone was allowed, could not be used. */
export function explainFailure(socket: NodeSocket, error: Error): void {
  const why = refusals.get(socket);
  refusals.delete(socket);
  if (why && !stateOf(socket).transport) Object.assign(error, { fallbackReason: why });
}
