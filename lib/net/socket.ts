// What sdp-net adds to a net.Socket. The plain import puts it on a subclass, and the preload on net.Socket itself.
import net from 'node:net';
import { checkSdpOptions } from '../config/configure.js';
import { forgetSocket } from '../observe/traffic.js';
import { nameUnknownErrno } from '../platform/errors.js';
import {
  kTransferList,
  type NodeSocket,
  type SocketInternals,
  unavailable,
  type WriteCallback,
} from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import type { SdpInfo, Transport } from '../platform/types.js';
import { SdpHandle } from '../stream/handle.js';
import { peekState, type SocketState, stateOf } from '../stream/socket-state.js';
import { writeGenericOver } from '../stream/write-path.js';
import { afterTimeout, explainFailure, kConsumed } from './client/attempt.js';
import { interceptConnect } from './client/intercept.js';
import { takeConnectOptions } from './client/options.js';
import { beneathOtherPreload } from './other-copies.js';
import { relayToChildren } from './relay/children.js';
import { watchForRelays } from './relay/receiver.js';
import { moveToRelay } from './relay/share.js';
import { relayFromSyncChildren } from './relay/sync-children.js';
import { overlay, subclass } from './subclass.js';
import type { AnySocket, SocketClass, WithSdp } from './types.js';

/** A TLS socket reports on the socket beneath it. */
function connectedState(socket: NodeSocket): SocketState | undefined {
  return (socket._parent && connectedState(socket._parent)) || peekState(socket);
}

function prepareToConnect(socket: NodeSocket, first: unknown): void {
  const options = takeConnectOptions(socket, first);
  const state = stateOf(socket);
  state.attemptTimeout =
    options.autoSelectFamilyAttemptTimeout ?? net.getDefaultAutoSelectFamilyAttemptTimeout();
  socket[kConsumed] = false;
  if (socket._handle && !socket.destroyed) {
    interceptConnect(socket);
    return;
  }
  state.role = 'client';
  state.transport = state.fallbackReason = state.connection = undefined;
}

/** `base` has the methods that these stand in front of. */
export function socketOverlay(base: NodeSocket): object & ThisType<NodeSocket> {
  return {
    connect(...args: Parameters<net.Socket['connect']>) {
      prepareToConnect(this, args[0]);
      return base.connect.apply(this, args);
    },

    // Not a 'connectionAttempt' listener, which a program could remove.
    _undestroy() {
      (base as SocketInternals)._undestroy.call(this);
      interceptConnect(this);
    },

    _onTimeout() {
      afterTimeout(this, () => (base as SocketInternals)._onTimeout.call(this));
    },

    // Node 26 can move a socket to another thread, if it is on TCP and has carried nothing.
    ...(kTransferList && {
      [kTransferList as symbol](this: NodeSocket) {
        const isUnused = !this.bytesRead && !this.bytesWritten;
        if (this._handle instanceof SdpHandle && isUnused) moveToRelay(this._handle);
        return (base[kTransferList as symbol] as () => unknown).call(this);
      },
    }),

    _writeGeneric: writeGenericOver(base),

    // Node refuses any handle but its own TCP one.
    resetAndDestroy() {
      if (!(this._handle instanceof SdpHandle && this._handle.getsockname))
        return base.resetAndDestroy.call(this);
      this._reset();
      return this;
    },

    _destroy(error: Error | null, callback: WriteCallback) {
      const state = peekState(this);
      const neverConnected = (error as NodeJS.ErrnoException | null)?.syscall === 'connect';
      if (state && !neverConnected) state.transport ??= (this as Socket).transport;
      forgetSocket(this);
      nameUnknownErrno(error);
      if (error) explainFailure(this, error);
      base._destroy.call(this, error, callback);
    },

    get transport(): Transport | undefined {
      const known = connectedState(this)?.transportNow;
      if (known || !this._handle || this.connecting) return known;
      if (this._handle instanceof SdpHandle) return this._handle.connection.transport;
      return this.localPort === undefined ? 'ipc' : 'tcp';
    },

    get fallbackReason(): FallbackReason | undefined {
      return connectedState(this)?.fallbackReason;
    },

    sdpInfo(): SdpInfo | undefined {
      return connectedState(this)?.connection?.info();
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
overlay(
  Socket.prototype,
  socketOverlay(beneathOtherPreload<SocketInternals>(net.Socket.prototype, ['connect', '_undestroy'])),
);

if (!unavailable) {
  relayToChildren();
  relayFromSyncChildren();
  watchForRelays();
}
