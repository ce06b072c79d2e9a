// The shapes of what sdp-net reports.
import type { NativeStats } from './counters.js';
import type { NativeInfo } from './native-info.js';
import type { FallbackCode, FallbackReason } from './reasons.js';

export type { Device } from './native-info.js';

export type Transport = 'rdma' | 'shm' | 'tcp' | 'ipc';

export interface SdpInfo extends NativeInfo {
  /** 'tcp' while a stream that began on RDMA has lost it. */
  transport: 'rdma' | 'shm' | 'tcp';
  cmResponseTimeout: number;
  maxCmRetries: number;
  cmAcceptTimeout: number;
}

/** Both are 'rdma' for a move to a new queue pair. */
export interface TransportChange {
  from: Transport;
  to: Transport;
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
