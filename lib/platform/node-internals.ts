// Every private name of Node's that sdp-net relies on, and the check that this Node has them.
import { EventEmitter } from 'node:events';
import net from 'node:net';
import type { TLSSocket } from 'node:tls';
import { getSystemErrorName } from 'node:util';
import { isBundled, otherRuntime } from './addon.js';
import { type Endpoint, loadError } from './binding.js';
import { errno } from './errors.js';
import { type FallbackReason, reason } from './reasons.js';
import { clearTimeout, setTimeout } from './timers.js';

export type WriteCallback = (error?: Error | null) => void;
export type WritevChunks = { chunk: Uint8Array | string; encoding: string }[];

export interface ConnectRequest {
  oncomplete?: (
    status: number,
    handle: object,
    request: ConnectRequest,
    readable: boolean,
    writable: boolean,
  ) => void;
  localAddress?: string;
  localPort?: number;
}

export interface Handle {
  [key: symbol]: unknown;
  close(callback?: () => void): void;
  ref(): void;
  unref(): void;
  getsockname?(out: Partial<Endpoint>): number;
}

export interface TcpHandle extends Handle {
  fd: number;
  onread: unknown;
  isStreamBase: boolean;
  hasRef(): boolean;
  getsockname(out: Partial<Endpoint>): number;
  connect(request: ConnectRequest, address: string, port: number): number;
  connect6(request: ConnectRequest, address: string, port: number): number;
  listen(backlog: number): number;
  reset(callback: () => void): number;
  onconnection?: (status: number, client: Handle) => void;
}

/** False for a pipe's handle, and for one that a mock has put in place. */
export const isTcpHandle = (handle: Handle | null): handle is TcpHandle =>
  handle?.constructor?.name === 'TCP';

export const isPipeHandle = (handle: Handle | null): handle is TcpHandle =>
  handle?.constructor?.name === 'Pipe';

/** OpenSSL's state for one connection, which reads and writes the handle beneath it natively. */
export interface TlsHandle extends Handle {
  _parent: Handle;
  _parentWrap: NodeSocket | null;
  onread: unknown;
  getAsyncId(): number;
  useUserBuffer(buffer: Uint8Array): void;
  destroySSL(): void;
}

/** The methods of a TlsHandle that configure it. */
export const TLS_SETTERS = /^(set|enable|request)[A-Z]/;

/** The handle that does the I/O, beneath any layers of TLS. */
export function streamBeneath(handle: Handle): Handle {
  return '_parent' in handle ? streamBeneath((handle as TlsHandle)._parent) : handle;
}

export interface NodeSocket extends net.Socket {
  [key: symbol]: unknown;
  _handle: Handle | null;
  _parent: NodeSocket | null;
  writableBuffer?: unknown[];
  _pendingData: unknown;
  _pendingEncoding: string;
  _unrefTimer(): void;
  _reset(): void;
  _writeGeneric(writev: boolean, data: unknown, encoding: string, callback: WriteCallback): void;
}

export interface NodeTlsSocket extends NodeSocket {
  _handle: TlsHandle | null;
  ssl: TlsHandle | null;
  _init(this: NodeTlsSocket, given: unknown, beneath: NodeSocket | null | undefined): void;
  _wrapHandle(beneath: null, stream: Handle, followsWrite: boolean): TlsHandle;
}

export type ListenArguments = [
  address: string | null,
  port: number,
  addressType: number,
  backlog: number | undefined,
  fd: number | undefined,
  flags: number | undefined,
];

export interface NodeServer extends net.Server {
  [key: symbol]: unknown;
  _handle: TcpHandle | null;
  _listen2(...args: ListenArguments): void;
  _connections: number;
  _unref: boolean;
  dropMaxConnection?: boolean;
  /** Called whenever `_connections` has fallen. */
  _emitCloseIfDrained(): void;
}

/** Node's native stream whose I/O is done by JavaScript. TLS, HTTP/2 and the HTTP parser can all consume one. */
export interface JSStream {
  [key: symbol]: unknown;
  onread: unknown;
  getAsyncId(): number;
  asyncReset(resource: object): void;
  readBuffer(bytes: Uint8Array): void;
  emitEOF(): void;
  finishWrite(request: object, status: number): void;
  finishShutdown(request: object, status: number): void;
}

/** `process` or a child. It has `_send` if it has an IPC channel, and a child gets that from its spawn(). */
export interface NodeProcess {
  _send?(message: unknown, handle: unknown, ...rest: unknown[]): boolean;
  spawn?(options: { stdio?: unknown }): unknown;
}

/** Among them are the children that keep this process alive. */
export const activeHandles = (): object[] =>
  (process as { _getActiveHandles?(): object[] })._getActiveHandles?.() ?? [];

/**
 * A JSStream has no way to say that a write is already done, but any status other than 0 ends it there and then.
 * HTTP/2 takes one that is not negative for success. TLS would not.
 */
export const HTTP2_WRITE_DONE = 1;

/** Whether a write comes from TLS or HTTP/2, and not from a socket's JavaScript. */
export const isNativeWrite = (request: object): boolean => !('oncomplete' in request);

/** Of a cluster worker's channel to its primary, or -1. */
export const channelDescriptor = (): number =>
  (process.connected && (process.channel as { fd?: number } | undefined)?.fd) || -1;

/** A cluster's primary takes a port for its workers with a hidden server, whose connection listener is Node's internal assert.fail. */
export const isClusterPrimarysOwn = (server: net.Server): boolean =>
  server
    .listeners('connection')
    .some((listener) => listener.name === 'fail' && String(listener).includes('ERR_INTERNAL_ASSERTION'));

export const LISTEN_IPV6_ONLY = 1;
export const LISTEN_REUSE_PORT = 2;

const privateNet = net as unknown as {
  _createServerHandle(
    address: string,
    port: number,
    type: number,
    fd: number | undefined,
    flags?: number,
  ): TcpHandle | number;
};
export const { _createServerHandle: createServerHandle } = privateNet;

export interface TcpStream extends TcpHandle {
  reading: boolean;
  bytesRead: number;
  bytesWritten: number;
  open(fd: number): number;
  bind(address: string, port: number): number;
  bind6(address: string, port: number, flags: number): number;
  getAsyncId(): number;
  getpeername(out: Partial<Endpoint>): number;
  readStart(): number;
  useUserBuffer(buffer: Uint8Array): void;
}

/** An IPC channel writes each message with one of these, and `handle` is what goes with it. */
export type PipeWrite = (request: object, data: unknown, handle?: object) => number;
export const PIPE_WRITES = ['writeUtf8String', 'writeBuffer'] as const;

interface Bindings {
  js_stream: { JSStream: new () => JSStream };
  tls_wrap: { TLSWrap: { prototype: Record<string, unknown> } };
  tcp_wrap: {
    TCP: { new (type: number): TcpStream; prototype: TcpStream };
    TCPConnectWrap: new () => ConnectRequest;
  };
  pipe_wrap: { Pipe: { prototype: Record<(typeof PIPE_WRITES)[number], PipeWrite> } };
}

export interface SocketInternals extends NodeSocket {
  /** Called whenever the socket has been given a new handle. */
  _undestroy(): void;
  _onTimeout(): void;
  _readableState: { ended: boolean };
  /** An HTTP server's, which reads the handle natively while it is `_consumed`. */
  parser?: { _consumed?: boolean; consume(handle: object): void; unconsume(): void } | null;
}

/** What Node adds to an accepted socket, or to any on demand. */
export interface AcceptedSocket extends NodeSocket {
  _server?: unknown;
  _peername?: unknown;
}

/** It is given the options of each emitter that is made. */
export const emitterClass = EventEmitter as unknown as {
  init(this: object, options?: { sdp?: unknown }): void;
};

/** The event with which a process or a child tells of a handle that has arrived. */
export const HANDLE_MESSAGE = 'internalMessage';

/** What TLS, HTTP/2 and the HTTP parser ask a handle before they read it natively. */
export const IS_STREAM_BASE = 'isStreamBase';

/** The private names that this Node lacks. */
export const missingNames: string[] = [];

function need<T>(name: string, value: T | undefined): T {
  if (value === undefined) missingNames.push(name);
  return value as T;
}

/** Whatever has changed in Node, loading must not throw. */
function look<T>(find: () => T): T | undefined {
  try {
    return otherRuntime ? undefined : find();
  } catch {
    return undefined;
  }
}

const binding = <Name extends keyof Bindings>(name: Name): Bindings[Name] =>
  look(() => Reflect.get(process, 'binding')(name)) ?? {};

const sampleHandle: { onread?: unknown } = {};
const sampleSocket =
  look(() => new net.Socket({ handle: sampleHandle, readable: false } as net.SocketConstructorOpts)) ?? {};
need(
  'new Socket({ handle })',
  Reflect.get(sampleSocket, '_handle') === sampleHandle ? sampleHandle.onread : undefined,
);
const findSymbol = (object: object, name: string): symbol | undefined =>
  Object.getOwnPropertySymbols(object).find((symbol) => symbol.description === name);
const symbolOn = (object: object, name: string): symbol => need(name, findSymbol(object, name));

export const kOwner = symbolOn(sampleHandle, 'owner_symbol');
export const kAsyncId = symbolOn(sampleSocket, 'async_id_symbol');
export const kBuffer = symbolOn(sampleSocket, 'kBuffer');
export const kBufferCb = symbolOn(sampleSocket, 'kBufferCb');
export const kBufferGen = symbolOn(sampleSocket, 'kBufferGen');
/** Only where a server can be moved to another thread. */
export const kTransfer = findSymbol(net.Server.prototype, 'messaging_transfer_symbol');
export const JSStream: new () => JSStream = need('JSStream', binding('js_stream').JSStream) ?? Object;

export const { TCP } = binding('tcp_wrap');
export const { Pipe } = binding('pipe_wrap');
const TCP_SOCKET = 0;

export const newTcpHandle = (): TcpStream => new TCP(TCP_SOCKET);
const TCPConnectWrap = need('TCPConnectWrap', binding('tcp_wrap').TCPConnectWrap);
export const newConnectRequest = (): ConnectRequest => new TCPConnectWrap();

export const isLoaded = (builtin: string): boolean =>
  (process as { moduleLoadList?: string[] }).moduleLoadList?.includes(`NativeModule ${builtin}`) ?? false;

/** Only where a socket can be moved to another thread. The first is called at the sender, before all else. */
export const kTransferList = findSymbol(net.Socket.prototype, 'messaging_transfer_list_symbol');
export const kDeserialize = findSymbol(net.Socket.prototype, 'messaging_deserialize_symbol');

/** Timers of one duration form a list, in which `_idlePrev` is the next to have been started. */
interface Timer extends NodeJS.Timeout {
  _idlePrev: Partial<Timer> | null;
  _timerArgs: unknown[] | undefined;
}

/**
 * Call it from a handle's connect(). If Node then starts a timer of `duration` for moving on to the next address, that
 * is stopped within the tick, and `onTaken` gets what it would have run.
 */
export function takeAddressTimer(
  request: ConnectRequest,
  duration: number,
  onTaken: (expire: () => void) => void,
): void {
  const marker = setTimeout(() => {}, duration) as Timer;
  process.nextTick(() => {
    const timer = marker._idlePrev;
    clearTimeout(marker);
    if (!timer?._timerArgs?.includes(request)) return;
    const { _onTimeout, _timerArgs } = timer;
    clearTimeout(timer as Timer);
    onTaken(() => _onTimeout?.(..._timerArgs));
  });
}

for (const [object, names] of [
  [net, ['_createServerHandle']],
  [net.Socket.prototype, ['_writeGeneric', '_unrefTimer', '_reset', '_undestroy', '_onTimeout']],
  [EventEmitter, ['init']],
  [TCP?.prototype, ['open', 'bind', 'bind6', 'connect', 'connect6', 'shutdown']],
  [Pipe?.prototype, PIPE_WRITES],
  [net.Server.prototype, ['_listen2', '_emitCloseIfDrained']],
  [JSStream.prototype, ['readBuffer', 'emitEOF', 'finishWrite', 'finishShutdown', 'asyncReset']],
] as const) {
  for (const name of names)
    need(
      name,
      look(() => Reflect.get(object, name)),
    );
}

function whyNoAddon(error: Error): FallbackReason {
  const detail = error.message.trim().split('\n')[0];
  if (!isBundled || process.platform !== 'linux') return reason('SDP_NO_ADDON', detail);
  return reason('SDP_NO_ADDON', '', [
    'sdp-net has been bundled, which leaves its native addon behind',
    'Mark it as external (for esbuild, --external:sdp-net), and install it beside the bundle',
  ]);
}

/** Set if no socket of this thread can use SDP. */
export let unavailable = loadError && whyNoAddon(loadError);

export function disableSdp(why: FallbackReason): void {
  unavailable = why;
}

const tlsSocketClass = (): typeof TLSSocket => require('node:tls').TLSSocket;

/** TLSSocket's prototype, if SDP can be used. Not loaded with the rest, since node:tls is slow to load. */
export function loadTls(): NodeTlsSocket | undefined {
  if (unavailable || !process.versions.openssl) return undefined;
  const { prototype } = tlsSocketClass();
  const missing = ['_init', '_wrapHandle'].filter((name) => !look(() => Reflect.get(prototype, name)));
  if (missing.length > 0) disableSdp(reason('SDP_UNSUPPORTED_NODE', `TLSSocket's ${missing.join(', ')}`));
  return unavailable ? undefined : (prototype as unknown as NodeTlsSocket);
}

const tlsEngineMethods = (): Record<string, unknown> => binding('tls_wrap').TLSWrap.prototype;

/** What a module loaded earlier may have changed in this very process, as far as that shows without a connection. */
export function brokenAssumptions(): string[] {
  const holds = {
    isStreamBase: () => Reflect.get(JSStream.prototype, IS_STREAM_BASE) === true,
    'the setters of TLS': () =>
      ['setVerifyMode', 'setServername', 'setALPNProtocols', 'setSession'].every(
        (name) => tlsEngineMethods()[name],
      ),
    'the status codes': () => getSystemErrorName(errno('ECONNRESET')) === 'ECONNRESET',
  };
  return Object.entries(holds).flatMap(([name, check]) => (look(check) ? [] : name));
}

// These concern the stream beneath an engine, or only ask.
const NOT_SETTINGS = /^(get|is|has)[A-Z]|^(destroySSL|readSt(art|op)|close|connect6?|bind6?)$/;

/** For the proof: returns a function that lists what was called on the next TLS engine, and not on the one after it. */
export function tlsCallsNotRepeated(): () => string[] {
  const methods = tlsEngineMethods();
  const calls = new Map<object, Set<string>>();
  for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(methods))) {
    if (typeof value !== 'function' || name === 'constructor' || NOT_SETTINGS.test(name)) continue;
    methods[name] = function (this: TlsHandle, ...args: unknown[]) {
      if (!Reflect.get(this[kOwner] ?? {}, 'server'))
        calls.set(this, (calls.get(this) ?? new Set<string>()).add(name));
      return value.apply(this, args);
    };
  }
  return () => {
    const [first = [], second] = calls.values();
    return [...first].filter((name) => !second?.has(name));
  };
}
