// What a program can ask about itself.
import { loadError, native } from '../platform/binding.js';
import type { NodeSocket } from '../platform/node-internals.js';
import type { ConnectionInfo, Device, Transport } from '../platform/types.js';
import { stateOf } from '../stream/socket-state.js';
import { liveSockets } from './registry.js';

export { stats } from './registry.js';

export function describeConnection(socket: NodeSocket): ConnectionInfo {
  const { transport, role, fallbackReason, connection } = stateOf(socket);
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
    sdp: connection?.info(),
  };
}

/** This thread's open connections on rdma, shm and TCP. */
export const connections = (): ConnectionInfo[] => liveSockets.all().map(describeConnection);

/** This host's RDMA devices. */
export function devices(): Device[] {
  const found = loadError ? [] : native.devices();
  return Array.isArray(found) ? found : [];
}
