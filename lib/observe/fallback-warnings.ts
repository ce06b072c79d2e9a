// The option warnOnFallback.
import type { NodeSocket } from '../platform/node-internals.js';
import type { FallbackReason } from '../platform/reasons.js';
import { stateOf } from '../stream/socket-state.js';

// A crawler has no end of destinations.
const MAX_WARNINGS = 1000;
const given = new Set<string>();

const join = (address = '', port = 0): string =>
  address.includes(':') ? `[${address}]:${port}` : `${address}:${port}`;

function warn(what: string, { code, message }: FallbackReason): void {
  const key = `${code} ${what}`;
  if (given.has(key) || given.size >= MAX_WARNINGS) return;
  given.add(key);
  process.emitWarning(`${what}. ${message}`, { code });
}

export const warnOfClient = (address: string, port: number, why: FallbackReason): void =>
  warn(`A connection to ${join(address, port)} uses TCP`, why);

export const warnOfPath = (path: string, why: FallbackReason): void =>
  warn(`A connection to ${JSON.stringify(path)} uses the Unix socket`, why);

export const warnOfAccepted = ({ localAddress, localPort }: NodeSocket, why: FallbackReason): void =>
  warn(`A connection accepted at ${join(localAddress, localPort)} uses TCP`, why);

/** For a connection that the program already has. One on a Unix path, or one that was sent away, has no address. */
export function warnOfLateFallback(socket: NodeSocket, why: FallbackReason): void {
  const { remoteAddress, remotePort } = socket;
  if (!remoteAddress || !socket._handle) return;
  if (stateOf(socket).role === 'server') warnOfAccepted(socket, why);
  else warnOfClient(remoteAddress, remotePort as number, why);
}
