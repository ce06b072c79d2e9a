// What the addon reports of a connection and of a device.

export interface NativeInfo {
  state: 'established' | 'paused' | 'sentEnd' | 'receivedEnd' | 'closing' | 'closed';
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
}

export interface Device {
  name: string;
  kind: string;
  maxResponderResources: number;
  maxInitiatorDepth: number;
  ports: { number: number; state: string; linkLayer: string; mtu: number; addresses: string[] }[];
}
