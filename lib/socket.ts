// What sdp-net adds to a net.Socket. The plain import puts it on a subclass, and the preload on net.Socket itself.
import net from 'node:net';
import { guardChildProcesses } from './children.js';
import { onConnectionAttempt, watchForConsumer } from './client/attempt.js';
import { nameUnknownErrno } from './errors.js';
import type { AnySocket, SocketClass, WithSdp } from './net-types.js';
import type { NodeSocket, WriteCallback, WritevChunks } from './node-internals.js';
import { checkSdpOptions, settingsFor } from './options/configure.js';
import type { FallbackReason } from './reasons.js';
import { liveSockets, peekState, type SocketState, stateOf } from './socket-state.js';
import { SdpHandle } from './stream/handle.js';
import { overlay, subclass } from './subclass.js';
import type { SdpInfo, Transport } from './types.js';

const NO_BYTES = Buffer.alloc(0);

/** A TLS socket reports on the socket beneath it. */
function connectedState(socket: NodeSocket): SocketState | undefined {
  return (socket._parent && connectedState(socket._parent)) || peekState(socket);
}

function prepareToConnect(socket: NodeSocket, first: unknown): void {
  // net.connect() passes its arguments on as an array.
  const options = Object(Array.isArray(first) ? first[0] : first);
  const sdp = checkSdpOptions(options.sdp);
  const state = stateOf(socket);
  if (!state.settings) socket.on('connectionAttempt', onConnectionAttempt);
  state.settings = settingsFor(sdp || state.own ? { ...state.own, ...sdp } : undefined);
  state.attemptTimeout = options.autoSelectFamilyAttemptTimeout;
  if (socket._handle && !socket.destroyed) return;
  state.role = 'client';
  state.transport = state.fallbackReason = state.handle = undefined;
}

/** `base` has the methods that these stand in front of. */
export function socketOverlay(base: NodeSocket): object & ThisType<NodeSocket> {
  return {
    connect(...args: Parameters<net.Socket['connect']>) {
      prepareToConnect(this, args[0]);
      base.connect.apply(this, args);
      watchForConsumer(this);
      return this;
    },

    // A write that is taken at once needs none of Node's request objects. One that must wait, or has failed,
    // is finished by an empty write through Node, whose callback and errors are then exactly TCP's.
    _writeGeneric(
      writev: boolean,
      data: Uint8Array | string | WritevChunks,
      encoding: string,
      callback: WriteCallback,
    ) {
      const handle = this._handle;
      if (!(handle instanceof SdpHandle) || this.connecting) {
        return base._writeGeneric.call(this, writev, data, encoding, callback);
      }
      const { writer } = handle;
      if (writev) for (const piece of data as WritevChunks) writer.append(piece.chunk, piece.encoding);
      else writer.append(data as Uint8Array | string, encoding);
      if (!writer.commit()) return base._writeGeneric.call(this, false, NO_BYTES, 'buffer', callback);
      this._pendingData = null;
      this._unrefTimer();
      callback();
    },

    // Node refuses any handle but its own TCP one.
    resetAndDestroy() {
      if (!(this._handle instanceof SdpHandle)) return base.resetAndDestroy.call(this);
      this._reset();
      return this;
    },

    _destroy(error: Error | null, callback: WriteCallback) {
      const state = peekState(this);
      const neverConnected = (error as NodeJS.ErrnoException | null)?.syscall === 'connect';
      if (state && !neverConnected) state.transport ??= (this as Socket).transport;
      liveSockets.delete(this);
      nameUnknownErrno(error);
      base._destroy.call(this, error, callback);
    },

    get transport(): Transport | undefined {
      const known = connectedState(this)?.transport;
      if (known || !this._handle || this.connecting) return known;
      if (this._handle instanceof SdpHandle) return this._handle.transport;
      return this.localPort === undefined ? 'ipc' : 'tcp';
    },

    get fallbackReason(): FallbackReason | undefined {
      return connectedState(this)?.fallbackReason;
    },

    sdpInfo(): SdpInfo | undefined {
      return connectedState(this)?.handle?.info();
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
guardChildProcesses();
