// Starts a relay when an SDP socket is sent to another process, or given to a child as its stdio.
import { ChildProcess } from 'node:child_process';
import { forgetSocket } from '../../observe/traffic.js';
import { errno, errnoError } from '../../platform/errors.js';
import {
  type Handle,
  kOwner,
  type NodeProcess,
  type NodeSocket,
  PIPE_WRITES,
  Pipe,
  streamBeneath,
  TCP,
  type TcpStream,
} from '../node-internals.js';
import { successorOf } from '../stream/forward.js';
import { SdpHandle } from '../stream/handle.js';
import { handleWithDescriptor } from '../stream/stand-in.js';
import { startRelay } from './relay.js';
import { moveToRelay } from './share.js';

/** What went in place of each SDP handle that was sent for good. */
const sentAs = new WeakMap<object, TcpStream>();

/** A receiver that is out of descriptors asks for the handle again, and Node then sends only a TCP one. */
function allowResending(): void {
  const isInstance = TCP[Symbol.hasInstance];
  Object.defineProperty(TCP, Symbol.hasInstance, {
    configurable: true,
    value: (value: object) => isInstance.call(TCP, value) || sentAs.has(value),
  });
}

let allowsResending = false;

function giveAway(handle: SdpHandle): TcpStream | number {
  const tcp = startRelay(handle);
  if (typeof tcp === 'number') return tcp;
  if (!allowsResending) allowResending();
  allowsResending = true;
  sentAs.set(handle, tcp);
  // Node closes what it has sent once that has arrived, with no callback. The relay's socket always gives one.
  const { close } = handle;
  handle.close = (callback, reset) => (callback ? close.call(handle, callback, reset) : tcp.close());
  return tcp;
}

/** What to send in place of `given`, or an errno. Without keepOpen, Node has already taken it from its socket. */
function handleToSend(given: Handle): object | number {
  const handle = successorOf(given) ?? given;
  const sent = sentAs.get(handle);
  if (sent) return sent;
  const socket = handle[kOwner] as NodeSocket | undefined;
  // Such a socket is never destroyed in this process.
  if (socket && !socket._handle) forgetSocket(socket);
  if (handle instanceof SdpHandle) return socket?._handle === handle ? moveToRelay(handle) : giveAway(handle);
  return streamBeneath(handle) instanceof SdpHandle ? errno('ENOTSUP') : handle;
}

/** Each child has a send() of its own, but all end in these, even that of a child forked before sdp-net was loaded. */
function relayMessages(): void {
  for (const name of PIPE_WRITES) {
    const write = Pipe.prototype[name];
    Pipe.prototype[name] = function (request, data, handle) {
      const toSend = handle && handleToSend(handle as Handle);
      return typeof handle === 'object' && typeof toSend === 'number'
        ? toSend
        : write.call(this, request, data, toSend as object | undefined);
    };
  }
}

/** An entry of `stdio` names a socket by itself, by its handle or by its descriptor. */
export function sdpHandleIn(entry: unknown): SdpHandle | undefined {
  const named =
    typeof entry === 'number'
      ? handleWithDescriptor(entry)
      : ((entry as NodeSocket | null)?._handle ?? entry);
  const handle = named && (successorOf(named) ?? named);
  return handle instanceof SdpHandle ? handle : undefined;
}

function relayStdio(stdio: unknown[]): unknown[] {
  const handles = stdio.map(sdpHandleIn);
  const moved = new Map<SdpHandle | undefined, TcpStream>();
  for (const handle of new Set(handles)) {
    if (!handle) continue;
    const tcp = moveToRelay(handle);
    if (typeof tcp === 'number') throw errnoError(tcp, 'spawn');
    moved.set(handle, tcp);
  }
  return stdio.map((entry, index) => {
    const tcp = moved.get(handles[index]);
    return tcp && tcp[kOwner] !== entry ? tcp : entry;
  });
}

export function relayToChildren(): void {
  relayMessages();
  const prototype = ChildProcess.prototype as unknown as Required<NodeProcess>;
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const stdio = options?.stdio;
    if (Array.isArray(stdio) && stdio.some(sdpHandleIn)) options.stdio = relayStdio(stdio);
    return spawn.call(this, options);
  };
}
