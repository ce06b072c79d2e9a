// What sdp-net adds to a net.Server. The plain import puts it on a subclass, and the preload on net.Server itself.
import net from 'node:net';
import { checkSdpOptions, settingsFor } from '../config/configure.js';
import { kLayer, newLayer } from '../platform/copies.js';
import {
  type AcceptedSocket,
  isClusterPrimarysOwn,
  kTransfer,
  LISTEN_REUSE_PORT,
  type ListenArguments,
  type NodeServer,
  type NodeSocket,
  type TcpHandle,
} from '../platform/node-internals.js';
import { explainNextError } from '../platform/reasons.js';
import { nextTick } from '../platform/timers.js';
import type { Transport } from '../platform/types.js';
import { transportsOf } from '../stream/server-state.js';
import { peekState, stateOf } from '../stream/socket-state.js';
import { peekHandle } from './handles.js';
import { bindForDirectDials } from './server/direct-only.js';
import { Listener, listenerOf, type Refusal } from './server/listener.js';
import { serverOptions } from './server/options.js';
import { placeOf } from './server/place.js';
import { claimSocket } from './socket.js';
import { overlay, subclass } from './subclass.js';
import type { AnyServer, ServerClass, WithSdp } from './types.js';

/** Node binds and listens as it always does. SDP is then set up beside its handle, before the loop can accept. */
function listen(server: NodeServer, base: NodeServer, args: ListenArguments): void {
  const [, port, , , fd, flags = 0] = args;
  const settings = settingsFor(serverOptions.get(server));
  const isShared = Boolean(server._handle) || typeof fd === 'number' || (flags & LISTEN_REUSE_PORT) !== 0;
  if (settings.options.directDial && !isShared && port !== -1) bindForDirectDials(server, settings, args);
  base._listen2.apply(server, args);
  const handle = server._handle;
  if (!handle) return;

  // A handle that is known has been taken over from another server.
  let listener = listenerOf(handle);
  if (!listener) {
    const place = placeOf(handle, settings, args, isShared);
    if (!place) return;
    listener = new Listener(handle, settings, place);
    const refusal = place.transports.includes('tcp') ? undefined : listener.refusal;
    if (refusal) {
      failToListen(server, base, [place.address, ...args.slice(1)] as ListenArguments, refusal);
      return;
    }
  }
  listener.serve(server);
  nextTick(leaveIfTaken, server, handle);
}

/** Node's own code makes the error. It emits no 'listening' for a server that has lost its handle by then. */
function failToListen(server: NodeServer, base: NodeServer, args: ListenArguments, refusal: Refusal): void {
  server._handle?.close();
  server._handle = { listen: () => refusal.status, close() {} } as unknown as TcpHandle;
  explainNextError(server, refusal.reason);
  base._listen2.apply(server, args);
}

const leave = (handle: TcpHandle | null): void => listenerOf(handle)?.close();

/** Some programs listen only to take the handle at 'listening', and hand it on. */
function leaveIfTaken(server: NodeServer, handle: TcpHandle): void {
  if (!server._handle) leave(handle);
}

function onAccepted(socket: NodeSocket): void {
  const client = socket._handle;
  stateOf(socket).role = 'server';
  claimSocket(socket);
  if (client) peekHandle(client)?.acceptor?.onConnection(socket, client);
}

/** `base` has the methods that these stand in front of. */
export function serverOverlay(base: NodeServer): object & ThisType<NodeServer> {
  const layer = newLayer();
  return {
    [kLayer]: layer,

    // A cluster's primary only passes connections on. The worker that gets one answers its offer.
    _listen2(...args: ListenArguments) {
      if (this[kLayer] !== layer || isClusterPrimarysOwn(this)) base._listen2.apply(this, args);
      else listen(this, base, args);
    },

    // Node 26 can move a server to another thread, where it listens anew.
    ...(kTransfer && {
      [kTransfer as symbol](this: NodeServer) {
        leave(this._handle);
        return (base[kTransfer as symbol] as () => unknown).call(this);
      },
    }),

    emit(...args: [event: string, ...unknown[]]) {
      const socket = args[1] as AcceptedSocket;
      const isAccepted = args[0] === 'connection' && socket?._server === this && this[kLayer] === layer;
      if (isAccepted && !peekState(socket)?.transport) onAccepted(socket);
      return Reflect.apply(base.emit, this, args);
    },

    get transports(): Transport[] {
      return transportsOf(this);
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
overlay(Server.prototype, serverOverlay(net.Server.prototype as NodeServer));
