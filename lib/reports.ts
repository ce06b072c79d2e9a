// What a program can ask about itself.
import { loadError, native } from './binding.js';
import { statsWithoutAddon } from './counters.js';
import type { NodeSocket } from './node-internals.js';
import { liveSockets, stateOf, totals } from './socket-state.js';
import type { ConnectionInfo, Device, Stats, Transport } from './types.js';

/** This thread's totals since it began, and some gauges. */
export function stats(): Stats {
  return {
    established: { ...totals.established },
    fallbacks: { ...totals.fallbacks },
    ...(loadError ? statsWithoutAddon() : native.stats()),
  };
}

export function describeConnection(socket: NodeSocket): ConnectionInfo {
  const { transport, role, fallbackReason, handle } = stateOf(socket);
  const { localAddress, localPort, remoteAddress, remotePort, readyState } = socket;
  const { bytesRead, bytesWritten, readableLength, writableLength } = socket;
  return {
    transport: transport as Transport,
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
    sdp: handle?.info(),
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
