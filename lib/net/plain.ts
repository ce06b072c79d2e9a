// sdp-net's interface over plain TCP, for SDP_DISABLE and for a runtime whose internals can't be relied on.
// It uses only public names.
import net from 'node:net';
import { transportsFor } from '../config/choice.js';
import { checkSdpOptions, configure, settingsFor } from '../config/configure.js';
import type { Settings } from '../config/settings.js';
import { onEstablished } from '../observe/established.js';
import { liveSockets } from '../observe/registry.js';
import { connections, devices, stats } from '../observe/reports.js';
import { forgetSocket } from '../observe/traffic.js';
import { isDisabled } from '../platform/environment.js';
import { errno, errnoError } from '../platform/errors.js';
import type { NodeSocket } from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import { peekState, stateOf } from '../stream/socket-state.js';
import { takeConnectOptions } from './client/options.js';
import { optionTakers, type Runtime } from './preload.js';
import { serverOptions } from './server/options.js';
import { overlay, subclass } from './subclass.js';
import type { ServerClass, SocketClass, WithSdp } from './types.js';

const refusal = (syscall: string, fallbackReason: FallbackReason): Error =>
  Object.assign(errnoError(errno('ENOTSUP'), syscall), { fallbackReason });

function establish(socket: NodeSocket, transports: readonly string[], why: FallbackReason): void {
  if (!liveSockets.has(socket))
    onEstablished(socket, 'tcp', undefined, transports[0] === 'tcp' && !isDisabled ? undefined : why);
}

function socketOverlay(base: net.Socket, why: FallbackReason): object & ThisType<NodeSocket> {
  return {
    connect(...args: Parameters<net.Socket['connect']>) {
      takeConnectOptions(this, args[0]);
      const state = stateOf(this);
      state.transport = state.fallbackReason = undefined;
      return base.connect.apply(this, args);
    },

    // Only now is the address known, which rules need. Nothing has been written yet.
    emit(event: string, ...args: unknown[]) {
      if (event === 'close') forgetSocket(this);
      const settings = event === 'connect' ? peekState(this)?.settings : undefined;
      if (settings && this.remoteAddress) {
        const transports = transportsFor(settings, 'client', this.remoteAddress, this.remotePort as number);
        if (!transports.includes('tcp')) return !this.destroy(refusal('connect', why));
        establish(this, transports, why);
      }
      return Reflect.apply(base.emit, this, [event, ...args]);
    },

    get transport() {
      const known = peekState(this)?.transport;
      if (known || this.pending) return known;
      return this.localPort === undefined ? 'ipc' : 'tcp';
    },

    get fallbackReason() {
      return peekState(this)?.fallbackReason;
    },

    sdpInfo: () => undefined,
  };
}

/** Undefined for a Unix socket. */
function allowedAt(server: net.Server, settings: Settings): readonly string[] | undefined {
  const where = server.address();
  if (!where || typeof where === 'string') return undefined;
  return transportsFor(settings, 'server', where.address, where.port);
}

function serverOverlay(
  base: net.Server,
  Socket: SocketClass,
  why: FallbackReason,
): object & ThisType<net.Server> {
  return {
    emit(event: string, ...args: unknown[]) {
      const isAboutTransport = event === 'listening' || event === 'connection';
      const transports = isAboutTransport ? allowedAt(this, settingsFor(serverOptions.get(this))) : undefined;
      if (event === 'listening' && transports && !transports.includes('tcp')) {
        return Reflect.apply(base.emit, this.close(), ['error', refusal('listen', why)]);
      }
      const socket = args[0] as NodeSocket;
      if (event === 'connection' && Object.getPrototypeOf(Object(socket)) === net.Socket.prototype) {
        stateOf(socket).role = 'server';
        if (transports) establish(socket, transports, why);
        if (!('transport' in socket)) Object.setPrototypeOf(socket, Socket.prototype);
      }
      return Reflect.apply(base.emit, this, [event, ...args]);
    },

    get transports() {
      if (!this.listening) return [];
      return typeof this.address() === 'string' ? ['ipc'] : ['tcp'];
    },
  };
}

export function plainNet(why: FallbackReason): Runtime {
  const Socket: SocketClass = subclass(net.Socket, (socket: NodeSocket, options: WithSdp | undefined) => {
    stateOf(socket).own = checkSdpOptions(options?.sdp);
  });
  const Server: ServerClass = subclass(net.Server, (server: object, options: WithSdp | undefined) => {
    serverOptions.set(server, checkSdpOptions(options?.sdp));
  });
  overlay(Socket.prototype, socketOverlay(net.Socket.prototype, why));
  overlay(Server.prototype, serverOverlay(net.Server.prototype, Socket, why));

  function connect(...args: [net.NetConnectOpts]): net.Socket {
    const options = typeof args[0] === 'object' && args[0] ? args[0] : ({} as net.NetConnectOpts);
    const socket = new Socket(options);
    if (options.timeout) socket.setTimeout(options.timeout);
    return socket.connect(...args);
  }
  const createServer = (...args: [object?]) => new Server(...args);
  const own = { Socket, Stream: Socket, Server, connect, createConnection: connect, createServer };

  return {
    api: { ...net, ...own, configure, connections, devices, stats },
    ...optionTakers,
    socketOverlay: (base) => socketOverlay(base, why),
    serverOverlay: (base) => serverOverlay(base, Socket, why),
    watchChild() {},
    onTlsSocket() {},
  };
}
