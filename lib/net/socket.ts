// What sdp-net adds to a net.Socket. The plain import puts it on a subclass, and the preload on net.Socket itself.
import net from 'node:net';
import { checkSdpOptions } from '../config/configure.js';
import { forgetSocket } from '../observe/traffic.js';
import { isOfThisCopy, kLayer, newLayer } from '../platform/copies.js';
import { nameUnknownErrno } from '../platform/errors.js';
import type { AcceptedSocket, NodeSocket, WriteCallback } from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import type { SdpInfo, Transport } from '../platform/types.js';
import { peekState, stateOf } from '../stream/socket-state.js';
import { interceptConnect } from './client/intercept.js';
import { takeConnectOptions } from './client/options.js';
import { joinBeneath } from './handles.js';
import { Join } from './join.js';
import { _write } from './small-writes.js';
import { overlay, subclass } from './subclass.js';
import type { AnySocket, SocketClass, WithSdp } from './types.js';

function prepareToConnect(socket: NodeSocket, first: unknown): void {
  const options = takeConnectOptions(socket, first);
  const state = stateOf(socket);
  state.attemptTimeout =
    options.autoSelectFamilyAttemptTimeout ?? net.getDefaultAutoSelectFamilyAttemptTimeout();
  state.refusal = undefined;
  if (socket._handle && !socket.destroyed) {
    interceptConnect(socket);
    return;
  }
  state.role = 'client';
  state.transport = state.fallbackReason = state.connection = state.above = undefined;
}

function transportOf(socket: NodeSocket): Transport | undefined {
  const known = peekState(socket)?.transport;
  const handle = socket._handle;
  if (known || !handle || socket.connecting) return known;
  // A socket that was made from another's handle knows nothing of how that came to be.
  const beneath = joinBeneath(socket)?.transport;
  return beneath ?? (socket.localPort === undefined ? 'ipc' : 'tcp');
}

/**
 * A TLS socket reports on the socket beneath it, which may be another copy's. That socket's class is asked, since the
 * program may have assigned to the member.
 */
function askBeneath<Name extends keyof AnySocket>(beneath: NodeSocket, name: Name): AnySocket[Name] {
  return Reflect.get(Object.getPrototypeOf(beneath), name, beneath);
}

/** `base` has the methods that these stand in front of. */
export function socketOverlay(base: NodeSocket): object & ThisType<NodeSocket> {
  const layer = newLayer();
  return {
    [kLayer]: layer,

    connect(...args: Parameters<net.Socket['connect']>) {
      if (this[kLayer] === layer) prepareToConnect(this, args[0]);
      return base.connect.apply(this, args);
    },

    // Not a 'connectionAttempt' listener, which a program could remove.
    _undestroy() {
      base._undestroy.call(this);
      if (this[kLayer] === layer) interceptConnect(this);
    },

    _onTimeout() {
      const isConnecting = this.connecting && this[kLayer] === layer;
      // A TLS socket over a connecting one waits for the server's handshake anyway.
      if (isConnecting && !this._parent && joinBeneath(this)?.holder?.onTimeout?.()) return;
      base._onTimeout.call(this);
    },

    _destroy(error: Error | null, callback: WriteCallback) {
      const state = peekState(this);
      if (state) {
        if (error && state.refusal && !state.transport)
          Object.assign(error, { fallbackReason: state.refusal });
        if ((error as NodeJS.ErrnoException | null)?.syscall !== 'connect')
          state.transport ??= transportOf(this);
        forgetSocket(this);
      }
      nameUnknownErrno(error);
      // A reset, or a move to another thread, does not go through the handle's close().
      if (state?.connection instanceof Join) state.connection.close();
      base._destroy.call(this, error, callback);
    },

    get transport(): Transport | undefined {
      return (this._parent && askBeneath(this._parent, 'transport')) || transportOf(this);
    },

    get fallbackReason(): FallbackReason | undefined {
      return (this._parent && askBeneath(this._parent, 'fallbackReason')) ?? peekState(this)?.fallbackReason;
    },

    sdpInfo(): SdpInfo | undefined {
      const beneath = this._parent;
      return (
        (beneath && askBeneath(beneath, 'sdpInfo')?.call(beneath)) ?? peekState(this)?.connection?.info()
      );
    },
  };
}

export type Socket = AnySocket;
export const Socket: SocketClass = subclass(
  net.Socket,
  (socket: NodeSocket, options: WithSdp | undefined) => {
    stateOf(socket).own = checkSdpOptions(options?.sdp);
  },
);
overlay(Socket.prototype, socketOverlay(net.Socket.prototype as NodeSocket));
overlay(Socket.prototype, { _write });

/** Gives this copy's members to a socket that node:net has made. */
export function claimSocket(socket: NodeSocket): void {
  if (isOfThisCopy(socket)) return;
  // Before Node 24, an object that gains a property after its prototype has changed gets a hidden class of its own,
  // which slows all code that it passes through. So those that are added on demand are added first.
  const onDemand = socket as Pick<AcceptedSocket, '_peername'> & { timeout?: unknown };
  onDemand._peername ??= undefined;
  onDemand.timeout ??= undefined;
  stateOf(socket);
  Object.setPrototypeOf(socket, Socket.prototype);
}
