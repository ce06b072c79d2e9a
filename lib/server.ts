// What sdp-net adds to a net.Server. The plain import puts it on a subclass, and the preload on net.Server itself.
import net from 'node:net';
import { errno } from './errors.js';
import {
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
import { Socket, type WithSdp } from './socket.js';
import { onEstablished, peekState, stateOf } from './socket-state.js';
import { becomeVisible } from './stat/answer.js';
import { liveServers } from './stat/snapshot.js';
import { SdpHandle } from './stream/handle.js';
import { overlay, subclass } from './subclass.js';
import type { Transport } from './types.js';

export interface Server extends net.Server {
  /** Those that it listens on now. */
  readonly transports: Transport[];
}

const kOwn = Symbol('sdp-net options');
const kBound = Symbol('sdp-net listeners');

/** For a listener that SDP can have no part in. */
function withoutSdp(server: NodeServer, args: ListenArguments): Bound | undefined {
  const [address, port, , , fd, flags = 0] = args;
  const shared = server._handle || typeof fd === 'number' || flags & LISTEN_REUSE_PORT;
  if (!shared && !unavailable) return undefined;
  const transports = transportsFor(
    settingsFor(server[kOwn] as SdpOptions),
    'server',
    address ?? '::',
    port ?? 0,
  );
  const why = transports[0] === 'tcp' ? undefined : (unavailable ?? reason('SDP_SHARED_PORT'));
  const acceptsTcp = transports.includes('tcp');
  return { address: address ?? '::', status: acceptsTcp ? 0 : errno('ENOTSUP'), acceptsTcp, reason: why };
}

function adoptAccepted(server: NodeServer, socket: NodeSocket): void {
  if (!('transport' in socket)) Object.setPrototypeOf(socket, Socket.prototype);
  stateOf(socket).role = 'server';
  const handle = socket._handle;
  if (handle instanceof SdpHandle) onEstablished(socket, handle);
  else if (handle?.getsockname)
    onEstablished(socket, undefined, (server[kBound] as Bound | undefined)?.reason);
}

/** `base` has the methods that these stand in front of. */
export function serverOverlay(base: NodeServer): object & ThisType<NodeServer> {
  return {
    // The handle is ready before Node sees it. Node's own code then reports success or failure.
    _listen2(...args: ListenArguments) {
      const isPath = args[1] === -1 && args[0] !== null;
      // Under the preload, a subclass's overlay has been here first.
      if (isPath || (this._handle && this._handle === (this[kBound] as Bound | undefined)?.tcp)) {
        return base._listen2.apply(this, args);
      }
      const bound = withoutSdp(this, args) ?? bind(settingsFor(this[kOwn] as SdpOptions), args);
      this[kBound] = bound;
      if (bound.status !== 0) {
        bound.tcp ??= this._handle ?? ({ close() {} } as TcpHandle);
        if (bound.reason) explainNextError(this, bound.reason);
      }
      if (bound.tcp) {
        bound.tcp.listen = () => bound.status;
        this._handle = bound.tcp;
        if (!args[0]) args.splice(0, 3, bound.address, args[1], bound.address === '::' ? 6 : 4);
      }
      return base._listen2.apply(this, args);
    },

    emit(event: string, ...args: unknown[]) {
      const socket = args[0] as NodeSocket & { server?: unknown };
      if (event === 'connection' && socket?.server === this && !peekState(socket)?.transport) {
        adoptAccepted(this, socket);
      } else if (event === 'listening' && this._handle?.getsockname) {
        liveServers.add(this as unknown as Server);
        becomeVisible();
      } else if (event === 'close' && !this._handle) liveServers.delete(this as unknown as Server);
      return Reflect.apply(base.emit, this, [event, ...args]);
    },

    get transports(): Transport[] {
      if (!this._handle) return [];
      if (!this._handle.getsockname) return ['ipc'];
      const bound = this[kBound] as Bound | undefined;
      const sdp = [...(bound?.listeners?.ids.keys() ?? [])];
      return bound?.acceptsTcp === false ? sdp : [...sdp, 'tcp'];
    },
  };
}

export const Server: {
  new (listener?: (socket: Socket) => void): Server;
  new (options?: net.ServerOpts & WithSdp, listener?: (socket: Socket) => void): Server;
  prototype: Server;
} = subclass(net.Server, (server: NodeServer, options: WithSdp | undefined) => {
  server[kOwn] = checkSdpOptions(options?.sdp);
});
overlay(Server.prototype, serverOverlay(net.Server.prototype as NodeServer));
