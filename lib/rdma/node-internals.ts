// The private names of Node's that only RDMA relies on, and the check that this Node has them.
import net from 'node:net';
import { getSystemErrorName } from 'node:util';
import { errno } from '../platform/errors.js';
import {
  type NodeServer as BaseServer,
  type NodeSocket as BaseSocket,
  type ConnectRequest,
  findSymbol,
  type Handle,
  IS_STREAM_BASE,
  kOwner,
  lackedBy,
  look,
  sampleSocket,
  type TcpHandle,
  type WriteCallback,
} from '../platform/node-internals.js';

export * from '../platform/node-internals.js';

export type WritevChunks = { chunk: Uint8Array | string; encoding: string }[];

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

export interface NodeSocket extends BaseSocket {
  writableBuffer?: unknown[];
  _pendingData: unknown;
  _reset(): void;
  _writeGeneric(writev: boolean, data: unknown, encoding: string, callback: WriteCallback): void;
}

export interface NodeTlsSocket extends NodeSocket {
  _handle: TlsHandle | null;
  ssl: TlsHandle | null;
  _init(this: NodeTlsSocket, given: unknown, beneath: NodeSocket | null | undefined): void;
  _wrapHandle(beneath: null, stream: Handle, followsWrite: boolean): TlsHandle;
}

export interface NodeServer extends BaseServer {
  _unref: boolean;
  dropMaxConnection?: boolean;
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

export const LISTEN_IPV6_ONLY = 1;

export interface TcpStream extends TcpHandle {
  onread: unknown;
  reading: boolean;
  bytesRead: number;
  bytesWritten: number;
  open(fd: number): number;
  bind(address: string, port: number): number;
  bind6(address: string, port: number, flags: number): number;
  getAsyncId(): number;
  hasRef(): boolean;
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
  _readableState: { ended: boolean };
  /** An HTTP server's, which reads the handle natively while it is `_consumed`. */
  parser?: { _consumed?: boolean; consume(handle: object): void; unconsume(): void } | null;
}

/** With --pending-deprecation, Node would warn the program of a call that is not its own. */
function binding<Name extends keyof Bindings>(name: Name): Bindings[Name] {
  const { noDeprecation } = process;
  Reflect.set(process, 'noDeprecation', true);
  const found = look(() => Reflect.get(process, 'binding')(name));
  Reflect.set(process, 'noDeprecation', noDeprecation);
  return found ?? {};
}

/** The private names that this Node lacks. */
export const missingForRdma: string[] = [];

function need<T>(name: string, value: T | undefined): T {
  if (value === undefined) missingForRdma.push(name);
  return value as T;
}

const socketSymbol = (name: string): symbol => need(name, findSymbol(sampleSocket, name));

export const kAsyncId = socketSymbol('async_id_symbol');
export const kBuffer = socketSymbol('kBuffer');
export const kBufferCb = socketSymbol('kBufferCb');
export const kBufferGen = socketSymbol('kBufferGen');
/** Only where a socket can be moved to another thread. It is called at the sender, before all else. */
export const kTransferList = findSymbol(net.Socket.prototype, 'messaging_transfer_list_symbol');
export const JSStream: new () => JSStream = need('JSStream', binding('js_stream').JSStream) ?? Object;

export const { TCP } = binding('tcp_wrap');
export const { Pipe } = binding('pipe_wrap');
const TCP_SOCKET = 0;

export const newTcpHandle = (): TcpStream => new TCP(TCP_SOCKET);
const TCPConnectWrap = need('TCPConnectWrap', binding('tcp_wrap').TCPConnectWrap);
export const newConnectRequest = (): ConnectRequest => new TCPConnectWrap();

missingForRdma.push(
  ...lackedBy(net.Socket.prototype, '_writeGeneric', '_reset'),
  ...lackedBy(TCP?.prototype, 'open', 'bind', 'bind6', 'connect', 'connect6', 'shutdown'),
  ...lackedBy(Pipe?.prototype, ...PIPE_WRITES),
  ...lackedBy(JSStream.prototype, 'readBuffer', 'emitEOF', 'finishWrite', 'finishShutdown', 'asyncReset'),
);

/** TLSSocket's prototype, if it has what moving an engine needs. Not loaded with the rest, since node:tls is slow to load. */
export function loadTls(): NodeTlsSocket | undefined {
  const prototype = process.versions.openssl ? require('node:tls').TLSSocket.prototype : undefined;
  return lackedBy(prototype, '_init', '_wrapHandle').length === 0 ? prototype : undefined;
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
