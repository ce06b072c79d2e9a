// Every private name of Node's that sdp-net relies on, and the check that this Node has them.
import { EventEmitter } from 'node:events';
import net from 'node:net';
import type { Endpoint } from './binding.js';
import { otherRuntime } from './environment.js';
import { findSymbol } from './node-modules.js';
import { clearTimeout, setTimeout } from './timers.js';

export type WriteCallback = (error?: Error | null) => void;

export interface ConnectRequest {
  oncomplete?(status: number, handle: object, request: this, readable: boolean, writable: boolean): void;
  localAddress?: string;
}

export type ConnectMethod = 'connect' | 'connect6';

export interface Handle {
  [key: symbol]: unknown;
  close(callback?: () => void): void;
  ref(): void;
  unref(): void;
  /** A Unix socket's handle has none. */
  getsockname?(out: Partial<Endpoint>): number;
}

/** That of a TCP socket or, without the members that only TCP has, of a Unix one. */
export interface TcpHandle extends Handle {
  /** Undefined on the listener of a cluster's worker, if the primary keeps the socket. */
  fd: number;
  getsockname(out: Partial<Endpoint>): number;
  getpeername(out: Partial<Endpoint>): number;
  connect(request: ConnectRequest, address: string, port: number): number;
  connect6(request: ConnectRequest, address: string, port: number): number;
  listen(backlog: number): number;
  open(fd: number): number;
  reset(callback: () => void): number;
  writeBuffer(request: object, bytes: Uint8Array): number;
  onconnection?: (status: number, client: Handle) => void;
}

/** False for a pipe's handle, and for one that a mock has put in place. */
export const isTcpHandle = (handle: Handle | null | undefined): handle is TcpHandle =>
  handle?.constructor?.name === 'TCP';

export const isPipeHandle = (handle: Handle | null | undefined): handle is TcpHandle =>
  handle?.constructor?.name === 'Pipe';

/** The handle that does the I/O, beneath any layers of TLS. */
export function streamBeneath(handle: Handle): Handle {
  return '_parent' in handle ? streamBeneath(handle._parent as Handle) : handle;
}

export interface NodeSocket extends net.Socket {
  [key: symbol]: unknown;
  _handle: Handle | null;
  /** The socket beneath a TLS one. */
  _parent: NodeSocket | null;
  /** Called whenever the socket has been given a new handle. */
  _undestroy(): void;
  _onTimeout(): void;
  _unrefTimer(): void;
  _writeGeneric: unknown;
}

/** What Node adds to an accepted socket, or to any on demand. */
export interface AcceptedSocket extends NodeSocket {
  _server?: unknown;
  _peername?: unknown;
}

export interface TlsSocket extends NodeSocket {
  /** Called whenever it has been given a new engine. */
  _init?(this: TlsSocket, given: unknown, beneath: NodeSocket | null | undefined): void;
}

export type ListenArguments = [
  address: string | null,
  port: number,
  addressType: number,
  backlog: number | undefined,
  fd: number | undefined,
  flags: number | undefined,
];

export const LISTEN_IPV6_ONLY = 1;
export const LISTEN_REUSE_PORT = 2;

export interface NodeServer extends net.Server {
  [key: symbol]: unknown;
  _handle: TcpHandle | null;
  _listen2(...args: ListenArguments): void;
  _connections: number;
  /** Called whenever `_connections` has fallen. */
  _emitCloseIfDrained(): void;
}

/** A cluster's primary takes a port for its workers with a hidden server, whose connection listener is Node's internal assert.fail. */
export const isClusterPrimarysOwn = (server: net.Server): boolean =>
  server
    .listeners('connection')
    .some((listener) => listener.name === 'fail' && String(listener).includes('ERR_INTERNAL_ASSERTION'));

type CreateServerHandle = (
  address: string,
  port: number,
  type: number,
  fd?: number,
  flags?: number,
) => TcpHandle | number;
export const createServerHandle: CreateServerHandle = Reflect.get(net, '_createServerHandle');

let TcpClass: (new (type: number) => TcpHandle) | undefined;

/** A handle with no socket yet. Node shows its class only through an instance. */
export function newTcpHandle(): TcpHandle | undefined {
  if (!TcpClass) {
    const sample = createServerHandle('0.0.0.0', 0, 4);
    if (typeof sample === 'number') return undefined;
    TcpClass = sample.constructor as NonNullable<typeof TcpClass>;
    sample.close();
  }
  return new TcpClass(0);
}

/** Of a cluster worker's channel to its primary, or -1. */
export const channelDescriptor = (): number =>
  (process.connected && (process.channel as { fd?: number } | undefined)?.fd) || -1;

/** `process` or a child. It has `_send` if it has an IPC channel, and a child gets that from its spawn(). */
export interface NodeProcess {
  _send?(message: unknown, handle: unknown, ...rest: unknown[]): boolean;
  spawn?(options: { stdio?: unknown }): unknown;
}

/** The event with which a process or a child tells of a handle that has arrived, before any socket is made of it. */
export const HANDLE_MESSAGE = 'internalMessage';

export interface HandleMessage {
  type?: string;
  /** Set for a socket that a server has accepted. */
  key?: string;
}

/** What TLS, HTTP/2 and the HTTP parser ask a handle before they read it natively. */
export const IS_STREAM_BASE = 'isStreamBase';

/** Whatever has changed in Node, loading must not throw. */
function look<T>(find: () => T): T | undefined {
  try {
    return otherRuntime ? undefined : find();
  } catch {
    return undefined;
  }
}

const sampleHandle = {};
look(() => new net.Socket({ handle: sampleHandle, readable: false } as net.SocketConstructorOpts));

/** Under this, a handle has its socket or server. */
export const kOwner = findSymbol(sampleHandle, 'owner_symbol') as symbol;
/** Only where servers and sockets can be moved to another thread. It is called at the sender. */
export const kTransfer = findSymbol(net.Server.prototype, 'messaging_transfer_symbol');

/** What came with the messages that this process has received while nothing listened for them. */
export function undeliveredHandles(): unknown[] {
  const { channel } = process;
  const key = channel && findSymbol(channel, 'kPendingMessages');
  const messages: [event: string, message: unknown, handle: unknown][] = key ? Reflect.get(channel, key) : [];
  return messages.map(([, , handle]) => handle);
}

/** Timers of one duration form a list, in which `_idlePrev` is the next to have been started. */
interface Timer extends NodeJS.Timeout {
  _idlePrev: Partial<Timer> | null;
  _timerArgs: unknown[] | undefined;
}

/**
 * The timer with which Node gives up on one address of a name, and moves on to the next. Node starts it after the
 * handle's connect() has returned, if an address remains. Make this within that call, with the timer's duration.
 */
export class AddressTimer {
  private readonly marker: Timer;

  constructor(
    private readonly request: ConnectRequest,
    duration: number,
  ) {
    this.marker = setTimeout(() => {}, duration).unref() as Timer;
  }

  /** Stops Node's timer, if it has one running. */
  take(): void {
    const timer = this.marker._idlePrev;
    this.leave();
    if (timer?._timerArgs?.includes(this.request)) clearTimeout(timer as Timer);
  }

  /** Lets Node's timer run its course. */
  leave(): void {
    clearTimeout(this.marker);
  }
}

const lackedBy = (object: object | undefined, ...names: readonly string[]): string[] =>
  names.filter((name) => look(() => Reflect.get(object as object, name)) === undefined);

/** The private names that this Node lacks. */
export const missingNames: string[] = [
  ...(kOwner ? [] : ['owner_symbol']),
  ...lackedBy(net, '_createServerHandle'),
  ...lackedBy(net.Socket.prototype, '_undestroy', '_onTimeout', '_unrefTimer', '_writeGeneric'),
  ...lackedBy(net.Server.prototype, '_listen2', '_emitCloseIfDrained'),
  ...lackedBy(EventEmitter, 'init'),
];
