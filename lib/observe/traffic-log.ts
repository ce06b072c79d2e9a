// How `sdp-net compare` learns of a thread's connections, which must outlast the thread. Each line of the log has one
// connection as it is now. native/library/traffic_log.cc writes the same for other programs.
import { appendFileSync, fstatSync } from 'node:fs';
import type { Endpoint } from '../platform/binding.js';
import { debug } from '../platform/channels.js';
import { environment } from '../platform/environment.js';
import type { NodeSocket, TcpHandle } from '../platform/node-internals.js';
import { setInterval } from '../platform/timers.js';
import type { ConnectionInfo } from '../platform/types.js';
import { liveSockets } from './registry.js';
import { describeConnection } from './reports.js';

export interface LogLine {
  /** With the connection's addresses, it names one end, whichever processes have held that. */
  inode: number;
  connection: ConnectionInfo;
}

/** A server that a signal ends writes nothing at its exit. */
export const LOG_EVERY_MS = 50;

const path = environment().SDP_NET_TRAFFIC_LOG;
/** What a closed socket can no longer tell. */
const beginnings = new WeakMap<NodeSocket, LogLine>();
let hasBegun = false;

function lineFor(socket: NodeSocket): string {
  const first = beginnings.get(socket);
  if (!first) return '';
  const { transport, fallbackReason, bytesRead, bytesWritten } = describeConnection(socket);
  const connection = { ...first.connection, transport, fallbackReason, bytesRead, bytesWritten };
  return `${JSON.stringify({ ...first, connection })}\n`;
}

/** The program must run the same whether or not this works. */
function quietly(action: () => void): void {
  try {
    action();
  } catch (error) {
    debug('hidden from `sdp-net compare`: %s', (error as Error).message);
  }
}

const log = (sockets: Iterable<NodeSocket>): void =>
  quietly(() => appendFileSync(path as string, Array.from(sockets, lineFor).join('')));

export function logOpened(socket: NodeSocket): void {
  if (!path) return;
  quietly(() => {
    // The socket itself names no peer until 'connect'.
    const handle = socket._handle as TcpHandle;
    const peer: Partial<Endpoint> = {};
    handle.getpeername(peer);
    const inode = fstatSync(handle.fd).ino;
    const ends = { remoteAddress: peer.address, remotePort: peer.port };
    const connection = { ...describeConnection(socket), ...ends, sdp: undefined };
    beginnings.set(socket, { inode, connection });
  });
  if (hasBegun) return;
  hasBegun = true;
  setInterval(() => log(liveSockets.all()), LOG_EVERY_MS).unref();
  process.once('exit', () => log(liveSockets.all()));
}

export function logClosed(socket: NodeSocket): void {
  if (path) log([socket]);
}
