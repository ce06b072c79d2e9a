// The shapes of what sdp-net reports.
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

export type MessageCounts = Record<
  | 'data'
  | 'creditUpdate'
  | 'disConn'
  | 'abortConn'
  | 'chRcvBuf'
  | 'chRcvBufAck'
  | 'srcAvail'
  | 'srcAvailCancel'
  | 'rdmaRdCompl'
  | 'sendSm',
  number
>;

export type VerbsCounts = Record<
  | 'sends'
  | 'inlineSends'
  | 'signaledSends'
  | 'sendPosts'
  | 'receives'
  | 'receivePosts'
  | 'completions'
  | 'completionBatches'
  | 'reads'
  | 'registrations'
  | 'interrupts'
  | 'registeredBytes'
  | 'queuePairs',
  number
>;

export interface NativeStats {
  sent: MessageCounts;
  received: MessageCounts;
  bytesSent: number;
  bytesReceived: number;
  creditStalls: number;
  resizesGranted: number;
  resizesRefused: number;
  shrinks: number;
  zeroCopyBytes: number;
  protocolErrors: number;
  connectRetries: number;
  backlogRefusals: number;
  acceptTimeouts: number;
  spinHits: number;
  spinMisses: number;
  wakeUps: number;
  /** Gauge: this thread's SDP connections, half-made and closing ones too. */
  connections: number;
  /** Gauges of the whole process. */
  bufferBytes: number;
  largeSockets: number;
  verbs: VerbsCounts;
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
