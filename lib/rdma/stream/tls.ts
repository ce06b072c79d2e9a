// TLS over SDP. Node ties a TLS engine to its stream for good, and does so before the socket has connected. So while
// a socket connects, the settings given to its engine are noted, and if SDP wins they are given to a new one.

import type { NodeSocket as BaseSocket } from '../../platform/node-internals.js';
import { Scope } from '../../platform/scope.js';
import { peekState } from '../../stream/socket-state.js';
import { followTls } from '../../stream/tls-above.js';
import {
  type Handle,
  kAsyncId,
  kBuffer,
  loadTls,
  type NodeSocket,
  type NodeTlsSocket,
  streamBeneath,
  TLS_SETTERS,
  type TlsHandle,
} from '../node-internals.js';
import { forward } from './forward.js';

interface Journal {
  scope: Scope;
  /** Whether the socket beneath had a write under way, which must go before the handshake. */
  followsWrite: boolean;
  /** The latest arguments of each setter, and of the call that frees the engine. */
  calls: Map<string, unknown[]>;
}

const kJournal = Symbol('sdp-net TLS settings');
const kAbove = Symbol('sdp-net TLS socket');

const FREE = 'destroySSL' satisfies keyof TlsHandle;
const isNoted = (method: string): boolean => method === FREE || TLS_SETTERS.test(method);

let followsAll = false;
let following = false;
let notingSetters: object | undefined;

// They become each engine's own, since another copy of sdp-net may replace its prototype.
function makeNotingSetters(prototype: object): object {
  const setters: Record<string, unknown> = {};
  for (let holder = prototype; holder !== Object.prototype; holder = Object.getPrototypeOf(holder)) {
    for (const name of Object.getOwnPropertyNames(holder).filter(isNoted)) {
      setters[name] = function (this: TlsHandle, ...args: unknown[]) {
        const result = Object.getPrototypeOf(this)[name].apply(this, args);
        (this[kJournal] as Journal | undefined)?.calls.set(name, args);
        return result;
      };
    }
    if (Object.hasOwn(holder, FREE)) break;
  }
  return setters;
}

function startJournal(socket: NodeTlsSocket, engine: TlsHandle, beneath: NodeSocket | undefined): void {
  notingSetters ??= makeNotingSetters(Object.getPrototypeOf(engine));
  Object.assign(engine, notingSetters);
  engine[kJournal] = {
    scope: new Scope('SDPTLSWRAP'),
    followsWrite: (beneath?.writableLength ?? 0) > 0,
    calls: new Map(),
  } satisfies Journal;
  if (beneath) beneath[kAbove] = socket;
}

function reportErrorsTo(socket: NodeTlsSocket): void {
  const stream = streamBeneath(socket._handle as Handle);
  if ('secured' in stream) stream.secured = socket;
}

export const canMoveTls = (socket: BaseSocket): boolean => socket._handle?.[kJournal] !== undefined;

function onNewEngine(socket: NodeTlsSocket, beneath: NodeSocket | undefined): void {
  const engine = socket._handle;
  if (!engine) return;
  reportErrorsTo(socket);
  const mayMove = beneath ? beneath.connecting && (peekState(beneath) || canMoveTls(beneath)) : followsAll;
  if (mayMove) startJournal(socket, engine, beneath);
}

/** From now on, sees the TLS sockets made over sdp-net's, and with `all` those that connect for themselves. */
export function followEngines(all = false): void {
  followsAll ||= all;
  if (following) return;
  following = true;
  followTls();
  const prototype = loadTls();
  if (!prototype) return;
  const { _init } = prototype;
  prototype._init = function (socket, beneath) {
    onNewEngine(this, beneath ?? undefined);
    _init.call(this, socket, beneath);
  };
}

/** Gives a TLS socket that has yet to connect an engine like its own, over `stream`. */
export function moveTls(socket: NodeTlsSocket, stream: Handle): void {
  const old = socket._handle as TlsHandle;
  const { scope, followsWrite, calls } = old[kJournal] as Journal;
  // connect() revives a socket whose signal was already aborted. On TCP, its freed engine then closes it again.
  // `socket.ssl` does not tell: Node 20 also clears that when it moves on to the next address.
  if (calls.has(FREE)) {
    process.nextTick(() => socket.destroy());
    return;
  }
  const engine = scope.runInAsyncScope(socket._wrapHandle, socket, null, stream, followsWrite);
  for (const key of Reflect.ownKeys(old)) {
    const isNoting = key === kJournal || Object.hasOwn(notingSetters as object, key);
    if (!isNoting && !Object.hasOwn(engine, key)) Reflect.set(engine, key, Reflect.get(old, key));
  }
  engine._parentWrap = old._parentWrap;
  engine.onread = old.onread;
  if (socket[kBuffer]) engine.useUserBuffer(socket[kBuffer] as Uint8Array);
  for (const [method, args] of calls) Reflect.get(engine, method).apply(engine, args);
  socket._handle = socket.ssl = engine;
  socket[kAsyncId] = engine.getAsyncId();
  reportErrorsTo(socket);
  moveTlsAbove(socket);
  old.destroySSL();
  forward(old, engine);
}

/** Lets a TLS socket over `socket` follow it to its new handle. */
export function moveTlsAbove(socket: BaseSocket): void {
  const above = socket[kAbove] as NodeTlsSocket | undefined;
  if (above && canMoveTls(above)) moveTls(above, socket._handle as Handle);
}
