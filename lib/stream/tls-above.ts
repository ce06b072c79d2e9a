// Finds the TLS socket over a socket, which must hear of its changes of transport. Node links the two only downwards.
import { createRequire } from 'node:module';
import { type Handle, IS_STREAM_BASE, type TlsSocket } from '../platform/node-internals.js';
import { isLoaded } from '../platform/node-modules.js';
import { peekState } from './socket-state.js';

let isFollowing = false;
let isToldOfTls = false;

/** Call it once the program has loaded node:tls, which is slow to load, and before a TLS socket sets up its engine. */
export function followTls(): void {
  if (isFollowing) return;
  isFollowing = true;
  // Not this module's require(), which a test runner disables once the file that loaded the preload has finished.
  const prototype: TlsSocket = createRequire(process.execPath)('node:tls').TLSSocket.prototype;
  const { _init } = prototype;
  if (!_init) return;
  prototype._init = function (given, beneath) {
    const state = beneath && peekState(beneath);
    if (state) state.above = this;
    _init.call(this, given, beneath);
  };
}

/** For the preload, which sees every TLS socket being made, and calls followTls() itself. */
export function stopWatchingForTls(): void {
  isToldOfTls = true;
}

const ASKED_BY_TLS = {
  configurable: true,
  get(): boolean {
    if (!isFollowing && isLoaded('tls')) followTls();
    return true;
  },
};

/** The only sign that TLS is taking up a handle is that it asks this. */
export function watchForTls(handle: Handle): void {
  if (!isFollowing && !isToldOfTls) Object.defineProperty(handle, IS_STREAM_BASE, ASKED_BY_TLS);
}
