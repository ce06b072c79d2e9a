// Steps into node:net's connect at the last moment. Node has checked the arguments, looked up the name and picked an
// address, and is about to call its TCP handle's connect(). SDP is tried in its place; if that fails, the real call
// is made with the same request, so that nothing set up before the connection is lost.
import { AsyncResource } from 'node:async_hooks';
import { getDefaultAutoSelectFamilyAttemptTimeout } from 'node:net';
import type { Failure, SdpTransport } from '../binding.js';
import { errno } from '../errors.js';
import {
  type ConnectRequest,
  kAsyncId,
  kOwner,
  type NodeSocket,
  type TcpHandle,
  unavailable,
} from '../node-internals.js';
import { transportsFor } from '../options/choice.js';
import type { Settings } from '../options/configure.js';
import { explainNextError, type FallbackReason, reasonFor } from '../reasons.js';
import { onEstablished, stateOf } from '../socket-state.js';
import { SdpHandle } from '../stream/handle.js';
import { Dial, type DialClient } from './dial.js';

type ConnectMethod = 'connect' | 'connect6';

class Attempt implements DialClient {
  private readonly scope = new AsyncResource('SDPCONNECTWRAP');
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
    if (transports[0] === 'tcp') this.useTcp(undefined);
    else if (unavailable) this.giveUp(unavailable, errno('ENOTSUP'));
    else {
      const localAddress = request.localAddress || '0.0.0.0';
      const localPort = request.localPort || 0;
      this.dial = new Dial(
        { address, port, localAddress, localPort, settings, transports, limit: this.limit() },
        this,
      );
      this.dial.start();
      if (this.dial) this.cancelOnClose();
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

  private cancelOnClose(): void {
    const { tcp } = this;
    const close = tcp.close;
    tcp.close = (callback) => {
      this.dial?.cancel();
      close.call(tcp, callback);
    };
  }

  onDialed(id: number, transport: SdpTransport): void {
    this.dial = undefined;
    this.scope.runInAsyncScope(() => {
      const handle = new SdpHandle(id, transport, this.settings);
      handle.mapsIpv4 = this.method === 'connect6';
      this.adopt(handle);
      onEstablished(this.socket, handle);
      this.complete(0);
    });
  }

  private adopt(handle: SdpHandle): void {
    const { socket, tcp } = this;
    handle.onread = tcp.onread;
    handle[kOwner] = socket;
    // An HTTP/2 session looked at the TCP handle, and will consume whichever is there at 'connect'.
    handle.consumed = Object.getOwnPropertySymbols(socket).some((key) => key.description === 'kBoundSession');
    if (!tcp.hasRef()) handle.unref();
    socket._handle = handle;
    socket[kAsyncId] = handle.getAsyncId();
    if (this.request.localPort) handle.portHolder = tcp;
    else tcp.close();
  }

  onDialFailed(failure: Failure): void {
    this.dial = undefined;
    this.scope.runInAsyncScope(this.giveUp, this, reasonFor(failure), failure.errno);
  }

  private giveUp(reason: FallbackReason, status: number): void {
    if (this.transports.includes('tcp')) {
      this.useTcp(reason);
      return;
    }
    explainNextError(this.socket, reason, () => !stateOf(this.socket).transport);
    if (this.syncStatus === undefined) this.complete(status);
    // As TCP's refusal does, it comes from the loop.
    else setImmediate(() => this.socket._handle === this.tcp && this.complete(status));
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

/** The socket's 'connectionAttempt' listener. */
export function onConnectionAttempt(this: NodeSocket, _address: string, _port: number, family: number): void {
  const tcp = this._handle as TcpHandle | null;
  if (!tcp || tcp instanceof SdpHandle || (family !== 4 && family !== 6)) return;
  const method = family === 4 ? 'connect' : 'connect6';
  tcp[method] = (request, address, port) => new Attempt(this, tcp, method, request, address, port).start();
}
