// What a program can ask about itself.
import { loadError, native } from './binding.js';
import type { NodeSocket } from './node-internals.js';
import { liveSockets, stateOf, totals } from './socket-state.js';
import type { ConnectionInfo, Device, MessageCounts, NativeStats, Stats, Transport } from './types.js';

function zeros<Name extends string>(names: Name[]): Record<Name, number> {
  return Object.fromEntries(names.map((name) => [name, 0])) as Record<Name, number>;
}

function statsWithoutAddon(): NativeStats {
  const messages = (): MessageCounts =>
    zeros([
      'data',
      'creditUpdate',
      'disConn',
      'abortConn',
      'chRcvBuf',
      'chRcvBufAck',
      'srcAvail',
      'srcAvailCancel',
      'rdmaRdCompl',
      'sendSm',
    ]);
  return {
    ...zeros([
      'bytesSent',
      'bytesReceived',
      'creditStalls',
      'resizesGranted',
      'resizesRefused',
      'shrinks',
      'zeroCopyBytes',
      'protocolErrors',
      'connectRetries',
      'backlogRefusals',
      'acceptTimeouts',
      'spinHits',
      'spinMisses',
      'wakeUps',
      'connections',
      'bufferBytes',
      'largeSockets',
    ]),
    sent: messages(),
    received: messages(),
    verbs: zeros([
      'sends',
      'inlineSends',
      'signaledSends',
      'sendPosts',
      'receives',
      'receivePosts',
      'completions',
      'completionBatches',
      'reads',
      'registrations',
      'interrupts',
      'registeredBytes',
      'queuePairs',
    ]),
  };
}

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
