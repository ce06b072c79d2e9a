// What sdp-net adds to a net.Server. The plain import puts it on a subclass, and the preload on net.Server itself.
import net from 'node:net';
import { transportsFor } from '../config/choice.js';
import { checkSdpOptions, settingsFor } from '../config/configure.js';
import type { Settings } from '../config/settings.js';
import { onEstablished } from '../observe/established.js';
import { warnOfAccepted } from '../observe/fallback-warnings.js';
import { liveServers } from '../observe/registry.js';
import { becomeVisible } from '../observe/stat/answer.js';
import { isOtherPreloaded } from '../platform/copies.js';
import { errno } from '../platform/errors.js';
import {
  type AcceptedSocket,
  createServerHandle,
  isClusterPrimarysOwn,
  kTransfer,
  LISTEN_REUSE_PORT,
  type ListenArguments,
  type NodeServer,
  type NodeSocket,
  type TcpHandle,
  unavailable,
} from '../platform/node-internals.js';
import { explainNextError } from '../platform/reasons.js';
import type { Transport } from '../platform/types.js';
import { SdpHandle } from '../stream/handle.js';
import { peekState, stateOf } from '../stream/socket-state.js';
import { beneathOtherPreload } from './other-copies.js';
import { type Bound, bind, bindTcp } from './server/bind.js';
import { serverOptions } from './server/options.js';
import { screenTcp } from './server/screen.js';
import { Socket } from './socket.js';
import { overlay, subclass } from './subclass.js';
import type { AnyServer, SdpServer, ServerClass, WithSdp } from './types.js';

// By TCP handle, which one server can take over from another.
const bindings = new WeakMap<TcpHandle, Bound>();
const boundOf = (server: NodeServer): Bound | undefined => bindings.get(server._handle as TcpHandle);

const settingsOf = (server: NodeServer): Settings => settingsFor(serverOptions.get(server));
const shared = (): typeof import('./server/shared.js') => require('./server/shared.js');

/** For a process that can't use SDP. */
function withoutSdp(server: NodeServer, [address, port]: ListenArguments): Bound {
  const where = { address: address ?? '::', port };
  server._handle?.getsockname(where);
  const transports = transportsFor(settingsOf(server), 'server', where.address, where.port);
  const why = transports[0] === 'tcp' ? undefined : unavailable;
  const acceptsTcp = transports.includes('tcp');
  return { address: where.address, status: acceptsTcp ? 0 : errno('ENOTSUP'), acceptsTcp, reason: why };
}

function takePort(server: NodeServer, args: ListenArguments): Bound {
  if (unavailable) return withoutSdp(server, args);
  const settings = settingsOf(server);
  if (server._handle) return shared().sharePort(settings, server._handle, args);
  if (!((args[5] ?? 0) & LISTEN_REUSE_PORT)) return bind(settings, args);
  const [address, tcp] = bindTcp(args);
  return typeof tcp === 'number' ? { address, status: tcp } : shared().sharePort(settings, tcp, args);
}

/** A socket that others share can't be kept from listening, so its TCP clients are reset. */
function turnAwayTcp(tcp: TcpHandle): void {
  const { onconnection } = tcp;
  tcp.onconnection = (status, client) => {
    if (status !== 0 || client instanceof SdpHandle) onconnection?.call(tcp, status, client);
    else (client as TcpHandle).reset(() => {});
  };
}

/** Node sets the handle's accept callback each time, and what guards it must then be put back in front. */
function listenOnIp(server: NodeServer, base: NodeServer, args: ListenArguments): void {
  base._listen2.apply(server, args);
  const tcp = server._handle;
  const bound = boundOf(server);
  if (!tcp || !bound) return;
  if (bound.acceptsTcp === false) turnAwayTcp(tcp);
  if (bound.listeners?.plan.family) screenTcp(tcp, bound.listeners);
}

/** Only the Unix socket has a say in whether the server can listen, so Node makes that first. */
function listenOnPath(server: NodeServer, base: NodeServer, args: ListenArguments): void {
  const isShared = Boolean(server._handle);
  base._listen2.apply(server, args);
  const pipe = server._handle;
  const settings = settingsOf(server);
  if (!pipe || bindings.has(pipe) || !settings.options.unixPaths || unavailable) return;
  const bound = shared().listenBesidePath(settings, pipe, args, isShared);
  if (!bound) return;
  if (server._unref) pipe.unref();
  keepBinding(server, pipe, bound);
}

function keepBinding(server: NodeServer, handle: TcpHandle, bound: Bound): void {
  bindings.set(handle, bound);
  process.nextTick(leaveSdpIfTaken, server, handle);
}

function followRoom(server: NodeServer): void {
  const listeners = boundOf(server)?.listeners;
  if (listeners?.plan.roundRobin) listeners.followRoom();
}

/** Opens the descriptor, if one is given, since nothing else tells a Unix socket from a TCP one. */
function isForIp(server: NodeServer, [address, port, addressType, , fd]: ListenArguments): boolean {
  if (server._handle) return 'getsockname' in server._handle;
  if (typeof fd !== 'number') return port !== -1;
  const opened = createServerHandle(address as string, port, addressType, fd);
  if (typeof opened === 'number') return false;
  server._handle = opened;
  return 'getsockname' in opened;
}

/** Gives the server a handle that listens on each allowed transport, or one whose listen() says why not. */
function prepareHandle(server: NodeServer, args: ListenArguments): Bound {
  const bound = takePort(server, args);
  if (bound.status !== 0) {
    bound.tcp ??= server._handle ?? ({ close() {} } as TcpHandle);
    if (bound.reason) explainNextError(server, bound.reason);
  }
  if (bound.tcp) {
    bound.tcp.listen = () => bound.status;
    if (!args[0] && !server._handle)
      args.splice(0, 3, bound.address, args[1], bound.address === '::' ? 6 : 4);
    server._handle = bound.tcp;
  }
  if (server._handle) bindings.set(server._handle, bound);
  return bound;
}

// Before Node 24, an object that gains a property after its prototype has changed gets a hidden class of its own,
// which slows all code that it passes through. So those that Node adds on demand are added first.
function adoptPrototype(socket: NodeSocket): void {
  const onDemand = socket as Pick<AcceptedSocket, '_peername'> & { timeout?: unknown };
  onDemand._peername ??= undefined;
  onDemand.timeout ??= undefined;
  Object.setPrototypeOf(socket, Socket.prototype);
}

function adoptAccepted(server: NodeServer, socket: NodeSocket): void {
  stateOf(socket).role = 'server';
  if (!('transport' in socket) || isOtherPreloaded()) adoptPrototype(socket);
  const handle = socket._handle;
  if (handle instanceof SdpHandle) onEstablished(socket, handle.connection);
  else if (handle?.getsockname) {
    const { reason, listeners } = boundOf(server) ?? {};
    onEstablished(socket, undefined, reason);
    if (reason && (listeners?.plan.settings ?? settingsOf(server)).options.warnOnFallback)
      warnOfAccepted(socket, reason);
  }
}

function leaveSdp(server: NodeServer, tcp: TcpHandle): void {
  bindings.get(tcp)?.listeners?.close();
  liveServers.delete(server as unknown as SdpServer);
}

/** Some programs listen only to take the handle at 'listening', and hand it on. */
function leaveSdpIfTaken(server: NodeServer, tcp: TcpHandle): void {
  if (!server._handle) leaveSdp(server, tcp);
}

/** `base` has the methods that these stand in front of. */
export function serverOverlay(base: NodeServer): object & ThisType<NodeServer> {
  return {
    // The handle is ready before Node sees it. Node's own code then reports success or failure.
    _listen2(...args: ListenArguments) {
      // A known handle is another server's, or under the preload a subclass's overlay has been here first.
      if (boundOf(this) || isClusterPrimarysOwn(this)) return listenOnIp(this, base, args);
      if (!isForIp(this, args)) return listenOnPath(this, base, args);
      const bound = prepareHandle(this, args);
      listenOnIp(this, base, args);
      if (!this._handle) return;
      // Node makes the handle itself where SDP has no part.
      keepBinding(this, this._handle, bound);
    },

    _emitCloseIfDrained() {
      if (this.maxConnections) followRoom(this);
      base._emitCloseIfDrained.call(this);
    },

    // Node 26 can move a server to another thread. Only its TCP handle goes.
    ...(kTransfer && {
      [kTransfer as symbol](this: NodeServer) {
        leaveSdp(this, this._handle as TcpHandle);
        return (base[kTransfer as symbol] as () => unknown).call(this);
      },
    }),

    emit(event: string, ...args: unknown[]) {
      const socket = args[0] as AcceptedSocket;
      if (event === 'connection' && socket?._server === this && !peekState(socket)?.transport) {
        adoptAccepted(this, socket);
      } else if (event === 'listening' && this._handle?.getsockname) {
        liveServers.add(this as unknown as SdpServer);
        becomeVisible();
      } else if (event === 'close' && !this._handle) liveServers.delete(this as unknown as SdpServer);
      if (this.maxConnections) followRoom(this);
      return Reflect.apply(base.emit, this, [event, ...args]);
    },

    get transports(): Transport[] {
      if (!this._handle) return [];
      const bound = boundOf(this);
      const sdp = bound?.listeners?.transports ?? [];
      if (!this._handle.getsockname) return [...sdp, 'ipc'];
      return bound?.acceptsTcp === false ? sdp : [...sdp, 'tcp'];
    },
  };
}

export type Server = AnyServer;
export const Server: ServerClass = subclass(
  net.Server,
  (server: NodeServer, options: WithSdp | undefined) => {
    serverOptions.set(server, checkSdpOptions(options?.sdp));
  },
);
overlay(
  Server.prototype,
  serverOverlay(
    beneathOtherPreload<NodeServer>(net.Server.prototype, ['_listen2', '_emitCloseIfDrained', 'emit']),
  ),
);
