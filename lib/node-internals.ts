// Every private name of Node's that sdp-net relies on, and the check that this Node has them.
import net from 'node:net';
import { type Endpoint, loadError } from './binding.js';
import { type FallbackReason, reason } from './reasons.js';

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
  onconnection?: (status: number, client: Handle) => void;
}

/** False for a pipe's handle, and for one that a mock has put in place. */
export const isTcpHandle = (handle: Handle | null): handle is TcpHandle =>
  handle?.constructor?.name === 'TCP';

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

const missing: string[] = [];

function need<T>(name: string, value: T | undefined): T {
  if (value === undefined) missing.push(name);
  return value as T;
}

function findJSStream(): (new () => JSStream) | undefined {
  try {
    return (process as unknown as { binding(name: string): { JSStream: new () => JSStream } }).binding(
      'js_stream',
    ).JSStream;
  } catch {
    return undefined;
  }
}

const sampleHandle = {};
const sampleSocket = new net.Socket({ handle: sampleHandle, readable: false } as net.SocketConstructorOpts);
const symbolOn = (object: object, name: string): symbol =>
  need(
    name,
    Object.getOwnPropertySymbols(object).find((symbol) => symbol.description === name),
  );

export const kOwner = symbolOn(sampleHandle, 'owner_symbol');
export const kAsyncId = symbolOn(sampleSocket, 'async_id_symbol');
export const kBuffer = symbolOn(sampleSocket, 'kBuffer');
export const kBufferCb = symbolOn(sampleSocket, 'kBufferCb');
export const kBufferGen = symbolOn(sampleSocket, 'kBufferGen');
/** Only where a server can be moved to another thread. */
export const kTransfer = Object.getOwnPropertySymbols(net.Server.prototype).find(
  (symbol) => symbol.description === 'messaging_transfer_symbol',
);
export const JSStream = need('JSStream', findJSStream()) ?? (Object as unknown as new () => JSStream);

for (const [object, names] of [
  [net, ['_createServerHandle']],
  [net.Socket.prototype, ['_writeGeneric', '_unrefTimer', '_reset']],
  [net.Server.prototype, ['_listen2']],
  [JSStream.prototype, ['readBuffer', 'emitEOF', 'finishWrite', 'finishShutdown', 'asyncReset']],
] as const) {
  for (const name of names) need(name, Reflect.get(object, name));
}

function whyUnavailable(): FallbackReason | undefined {
  if (loadError) return reason('SDP_NO_ADDON', loadError.message.trim().split('\n')[0]);
  if (missing.length === 0) return undefined;
  const why = reason('SDP_UNSUPPORTED_NODE', missing.join(', '));
  process.emitWarning(`${why.message} Until then, all sockets use TCP.`, { code: why.code });
  return why;
}

/** Set if no socket of this process can use SDP. */
export let unavailable = whyUnavailable();

/** TLSSocket's prototype, if SDP can be used. Not loaded with the rest, since node:tls is slow to load. */
export function loadTls(): NodeTlsSocket | undefined {
  if (unavailable || !process.versions.openssl) return undefined;
  const { prototype } = require('node:tls').TLSSocket;
  for (const name of ['_init', '_wrapHandle']) need(`TLSSocket's ${name}`, prototype[name]);
  unavailable = whyUnavailable();
  return unavailable ? undefined : prototype;
}
