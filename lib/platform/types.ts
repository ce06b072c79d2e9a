// The shapes of what sdp-net reports.
import type { COUNTERS, MESSAGE_COUNTERS, REASONS, TRANSPORT_COUNTERS, VERBS_COUNTERS } from './tables.js';

export type Transport = 'rdma' | 'shm' | 'tcp' | 'ipc';

export type FallbackCode = keyof typeof REASONS;

export interface FallbackReason {
  code: FallbackCode;
  message: string;
}

export interface SdpInfo {
  /** It is 'tcp' while a stream that has joined RDMA has no working RDMA path. */
  transport: 'rdma' | 'shm' | 'tcp';
  /** Only a socket that was dialled directly is ever 'paused'. Any other goes on over TCP. */
  state: 'established' | 'paused' | 'sentEnd' | 'receivedEnd' | 'closing' | 'closed';
  /** Messages that this end, and its peer, may send now. */
  sendCredits: number;
  recvCredits: number;
  /** The largest payload of one message, each way. */
  sendSize: number;
  recvSize: number;
  /** The unread bytes that SDP may hold. */
  recvWindow: number;
  bufferBytes: number;
  unsentBytes: number;
  unreadBytes: number;
  /** Changes of buffer size, either way. */
  resizes: number;
  /** Times that it has gone on over a new path. */
  moves: number;
  zeroCopyBytes: number;
  /** These six are read back from the queue pair, and are 0 on shm and TCP. */
  responderResources: number;
  initiatorDepth: number;
  ackTimeout: number;
  retryCount: number;
  rnrRetryCount: number;
  tos: number;
  /** These three are its options. */
  cmResponseTimeout: number;
  maxCmRetries: number;
  cmAcceptTimeout: number;
}

export interface Device {
  name: string;
  kind: string;
  maxResponderResources: number;
  maxInitiatorDepth: number;
  ports: { number: number; state: string; linkLayer: string; mtu: number; addresses: string[] }[];
}

/** The stream has joined SDP late, has left it, or has lost or regained RDMA. Both may be 'rdma', for a new path. */
export interface TransportChange {
  from: Transport;
  to: Transport;
}

export type Counts<Names extends readonly string[]> = Record<Names[number], number>;

/** The whole process's. `connections`, `bufferBytes` and `largeSockets` are gauges. */
export interface Stats extends Counts<typeof COUNTERS> {
  established: Counts<typeof TRANSPORT_COUNTERS>;
  fallbacks: Partial<Record<FallbackCode, number>>;
  sent: Counts<typeof MESSAGE_COUNTERS>;
  received: Counts<typeof MESSAGE_COUNTERS>;
  verbs: Counts<typeof VERBS_COUNTERS>;
}

export interface ConnectionInfo {
  transport: Transport;
  role: 'client' | 'server';
  localAddress: string | undefined;
  localPort: number | undefined;
  remoteAddress: string | undefined;
  remotePort: number | undefined;
  readyState: string;
  bytesRead: number;
  bytesWritten: number;
  /** Bytes waiting in the stream itself, on top of those in `sdp`. */
  readableLength: number;
  writableLength: number;
  fallbackReason: FallbackReason | undefined;
  sdp: SdpInfo | undefined;
}
