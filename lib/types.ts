// The shapes of what sdp-net reports.
import type { NativeStats } from './counters.js';
import type { FallbackCode, FallbackReason } from './reasons.js';

export type Transport = 'rdma' | 'shm' | 'tcp' | 'ipc';

export interface NativeInfo {
  state: 'established' | 'sentEnd' | 'receivedEnd' | 'closing' | 'closed';
  /** Messages that this end, and its peer, may send now. */
  sendCredits: number;
  recvCredits: number;
  /** The largest payload of one message, each way. */
  sendSize: number;
  recvSize: number;
  /** Unread bytes at which the peer is stopped. */
  recvWindow: number;
  bufferBytes: number;
  unsentBytes: number;
  unreadBytes: number;
  /** Changes of buffer size, either way. */
  resizes: number;
  zeroCopyBytes: number;
  /** These six are read back from the queue pair, and are 0 on shm. */
  responderResources: number;
  initiatorDepth: number;
  ackTimeout: number;
  retryCount: number;
  rnrRetryCount: number;
  tos: number;
}

export interface SdpInfo extends NativeInfo {
  transport: 'rdma' | 'shm';
  cmResponseTimeout: number;
  maxCmRetries: number;
  cmAcceptTimeout: number;
}

export interface Stats extends NativeStats {
  established: Record<'rdma' | 'shm' | 'tcp', number>;
  fallbacks: Partial<Record<FallbackCode, number>>;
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

export interface Device {
  name: string;
  kind: string;
  maxResponderResources: number;
  maxInitiatorDepth: number;
  ports: { number: number; state: string; linkLayer: string; mtu: number; addresses: string[] }[];
}
