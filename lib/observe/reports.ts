// What a program can ask about itself.
import { loadError, native } from '../platform/binding.js';
import { statsWithoutAddon } from '../platform/counters.js';
import type { NodeSocket } from '../platform/node-internals.js';
import type { ConnectionInfo, Device, Stats, Transport } from '../platform/types.js';
import { stateOf } from '../stream/socket-state.js';
import { liveSockets, totalsWithoutAddon } from './registry.js';

/** The totals since the process began, and some gauges. */
export function stats(): Stats {
  return loadError
    ? { ...structuredClone(totalsWithoutAddon), ...statsWithoutAddon() }
    : (native.stats() as Stats);
}

export function describeConnection(socket: NodeSocket): ConnectionInfo {
  const { transportNow, role, fallbackReason, connection } = stateOf(socket);
  const { localAddress, localPort, remoteAddress, remotePort, readyState } = socket;
  const { bytesRead, bytesWritten, readableLength, writableLength } = socket;
  return {
    transport: transportNow as Transport,
    role,
    localAddress,
    localPort,
    remoteAddress,
    remotePort,
    readyState,
    bytesRead,
    bytesWritten,
    readableLength,
    writableLength,
    fallbackReason,
    sdp: connection?.info(),
  };
}

/** This thread's open connections on rdma, shm and TCP. */
export function connections(): ConnectionInfo[] {
  return Array.from(liveSockets, describeConnection);
}

/** This host's RDMA devices. */
export function devices(): Device[] {
  const found = loadError ? [] : native.devices();
  return Array.isArray(found) ? found : [];
}
