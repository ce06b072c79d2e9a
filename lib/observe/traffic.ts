// This thread's connections and bytes since it began, by transport and by the reason for TCP.
import type { NodeSocket } from '../platform/node-internals.js';
import { stateOf } from '../stream/socket-state.js';
import { liveSockets } from './registry.js';
import { logClosed } from './traffic-log.js';

export interface Tally {
  open: number;
  /** It includes the open ones. */
  connections: number;
  bytesRead: number;
  bytesWritten: number;
}

export interface Traffic {
  transports: Record<string, Tally>;
  reasons: Record<string, Tally>;
}

export const newTally = (): Tally => ({ open: 0, connections: 0, bytesRead: 0, bytesWritten: 0 });

const closed: Traffic = { transports: {}, reasons: {} };

function addTo(
  tallies: Record<string, Tally>,
  name: string,
  open: number,
  read: number,
  written: number,
): void {
  tallies[name] ??= newTally();
  const tally = tallies[name];
  tally.open += open;
  tally.connections++;
  tally.bytesRead += read;
  tally.bytesWritten += written;
}

function count(into: Traffic, socket: NodeSocket, open: number): void {
  const { transport = 'tcp', fallbackReason } = stateOf(socket);
  const read = socket.bytesRead || 0;
  const written = socket.bytesWritten || 0;
  addTo(into.transports, transport, open, read, written);
  if (fallbackReason) addTo(into.reasons, fallbackReason.code, open, read, written);
}

export function forgetSocket(socket: NodeSocket): void {
  if (!liveSockets.delete(socket)) return;
  count(closed, socket, 0);
  logClosed(socket);
}

export function traffic(): Traffic {
  const all = structuredClone(closed);
  for (const socket of liveSockets.all()) count(all, socket, 1);
  return all;
}
