// What sdp-net adds to a net.Server. The plain import puts it on a subclass, and the preload on net.Server itself.
import net from 'node:net';
import { errno } from './errors.js';
import type { AnyServer, SdpServer, ServerClass, WithSdp } from './net-types.js';
import {
  createServerHandle,
  kTransfer,
  LISTEN_REUSE_PORT,
  type ListenArguments,
  type NodeServer,
  type NodeSocket,
  type TcpHandle,
  unavailable,
} from './node-internals.js';
import { transportsFor } from './options/choice.js';
import { checkSdpOptions, settingsFor } from './options/configure.js';
import type { SdpOptions } from './options/table.js';
import { explainNextError, reason } from './reasons.js';
import { type Bound, bind } from './server/bind.js';
import { Socket } from './socket.js';
import { onEstablished, peekState, stateOf } from './socket-state.js';
import { becomeVisible } from './stat/answer.js';
import { liveServers } from './stat/snapshot.js';
import { SdpHandle } from './stream/handle.js';
import { overlay, subclass } from './subclass.js';
import type { Transport } from './types.js';

const kOwn = Symbol('sdp-net options');

// By TCP handle, which one server can take over from another.
const bindings = new WeakMap<TcpHandle, Bound>();
const boundOf = (server: NodeServer): Bound | undefined => bindings.get(server._handle as TcpHandle);

/** For a listener that SDP can have no part in. */
function withoutSdp(server: NodeServer, args: ListenArguments): Bound | undefined {
  const [address, port, , , , flags = 0] = args;
  if (!server._handle && !(flags & LISTEN_REUSE_PORT) && !unavailable) return undefined;
  const where = { address: address ?? '::', port };
  server._handle?.getsockname(where);
  const transports = transportsFor(
    settingsFor(server[kOwn] as SdpOptions),
    'server',
    where.address,
    where.port,
  );
  const why = transports[0] === 'tcp' ? undefined : (unavailable ?? reason('SDP_SHARED_PORT'));
  const acceptsTcp = transports.includes('tcp');
  return { address: where.address, status: acceptsTcp ? 0 : errno('ENOTSUP'), acceptsTcp, reason: why };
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
  const bound = withoutSdp(server, args) ?? bind(settingsFor(server[kOwn] as SdpOptions), args);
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
  const onDemand = socket as { _peername?: unknown; timeout?: unknown };
  onDemand._peername ??= undefined;
  onDemand.timeout ??= undefined;
  Object.setPrototypeOf(socket, Socket.prototype);
}

function adoptAccepted(server: NodeServer, socket: NodeSocket): void {
  stateOf(socket).role = 'server';
  if (!('transport' in socket)) adoptPrototype(socket);
  const handle = socket._handle;
  if (handle instanceof SdpHandle) onEstablished(socket, handle);
  else if (handle?.getsockname) onEstablished(socket, undefined, boundOf(server)?.reason);
}

function leaveSdp(server: NodeServer, tcp: TcpHandle): void {
  bindings.get(tcp)?.listeners?.close();
  liveServers.delete(server as unknown as SdpServer);
}

/** A cluster's primary listens with a hidden server, and at 'listening' takes its handle to feed the workers. */
function leaveSdpIfTaken(server: NodeServer, tcp: TcpHandle): void {
  if (!server._handle) leaveSdp(server, tcp);
}

/** `base` has the methods that these stand in front of. */
export function serverOverlay(base: NodeServer): object & ThisType<NodeServer> {
  return {
    // The handle is ready before Node sees it. Node's own code then reports success or failure.
    _listen2(...args: ListenArguments) {
      // A known handle is another server's, or under the preload a subclass's overlay has been here first.
      if (boundOf(this) || !isForIp(this, args)) return base._listen2.apply(this, args);
      const bound = prepareHandle(this, args);
      base._listen2.apply(this, args);
      if (!this._handle) return;
      // Node makes the handle itself where SDP has no part.
      bindings.set(this._handle, bound);
      process.nextTick(leaveSdpIfTaken, this, this._handle);
    },

    // Node 26 can move a server to another thread. Only its TCP handle goes.
    ...(kTransfer && {
      [kTransfer as symbol](this: NodeServer) {
        leaveSdp(this, this._handle as TcpHandle);
        return (base[kTransfer as symbol] as () => unknown).call(this);
      },
    }),

    emit(event: string, ...args: unknown[]) {
      const socket = args[0] as NodeSocket & { _server?: unknown };
      if (event === 'connection' && socket?._server === this && !peekState(socket)?.transport) {
        adoptAccepted(this, socket);
      } else if (event === 'listening' && this._handle?.getsockname) {
        liveServers.add(this as unknown as SdpServer);
        becomeVisible();
      } else if (event === 'close' && !this._handle) liveServers.delete(this as unknown as SdpServer);
      return Reflect.apply(base.emit, this, [event, ...args]);
    },

    get transports(): Transport[] {
      if (!this._handle) return [];
      if (!this._handle.getsockname) return ['ipc'];
      const bound = boundOf(this);
      const sdp = bound?.listeners?.transports ?? [];
      return bound?.acceptsTcp === false ? sdp : [...sdp, 'tcp'];
    },
  };
}

export type Server = AnyServer;
export const Server: ServerClass = subclass(
  net.Server,
  (server: NodeServer, options: WithSdp | undefined) => {
    server[kOwn] = checkSdpOptions(options?.sdp);
  },
);
overlay(Server.prototype, serverOverlay(net.Server.prototype as NodeServer));
