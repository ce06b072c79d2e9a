// Why a socket is not on SDP. The codes are stable; docs/troubleshooting.md has a row for each.
import { type EventEmitter, errorMonitor } from 'node:events';
import { Cause, type Failure } from './binding.js';

const ADVICE = {
  SDP_NOT_BUILT: [
    'sdp-net was built without RDMA',
    'Install the libibverbs and librdmacm headers, then rebuild it',
  ],
  SDP_NO_LIBRARY: ['The RDMA libraries did not load', 'Install rdma-core (libibverbs and librdmacm)'],
  SDP_NO_DEVICE: ['This host has no RDMA device', 'Run `npx sdp-net doctor` to see how to get one'],
  SDP_NO_ROUTE: [
    'No allowed SDP transport leads to that address',
    'Use an address of this host, or one on an RDMA interface',
  ],
  SDP_NO_LISTENER: ['Nothing listens for SDP at that address and port', 'Run the server with sdp-net too'],
  SDP_TIMEOUT: [
    'The SDP attempt got no answer in time',
    'Check that the peer has RDMA and is not stalled, or raise fallbackDelay',
  ],
  SDP_BACKLOG_FULL: [
    "The server's SDP backlog stayed full",
    'Raise its backlog and maxBacklog, or raise fallbackDelay',
  ],
  SDP_OTHER_USER: [
    'The other end belongs to another user',
    'If you trust that user, list each in the allowUsers of the other',
  ],
  SDP_NAME_TAKEN: [
    "Another process holds this server's name for shared memory",
    'Find it with `ss -xlp` under @sdp-net/, or use another port',
  ],
  SDP_LOCKED_MEMORY: ['There is too little lockable memory for RDMA', 'Raise `ulimit -l` (LimitMEMLOCK)'],
  SDP_MEMORY_LIMIT: [
    "SDP's buffers have reached memoryLimit",
    'Raise memoryLimit, or hold fewer connections',
  ],
  SDP_SYSTEM_ERROR: ['Setting up SDP failed', 'Run `npx sdp-net doctor`, and check the limit on open files'],
  SDP_NO_ADDON: [
    "sdp-net's native addon did not load",
    'On Linux, reinstall sdp-net or build it from source',
  ],
  SDP_UNSUPPORTED_NODE: ['This version of Node lacks something that sdp-net needs', 'Upgrade sdp-net'],
  SDP_SHARED_PORT: [
    'SDP cannot share a port, as cluster, reusePort and an inherited handle do',
    'Give each process its own port, with `exclusive: true` in a cluster',
  ],
  SDP_CLIENT_USED_TCP: [
    'The client connected over TCP',
    "Run it with sdp-net too; if it does, see its own socket's fallbackReason",
  ],
} as const;

export type FallbackCode = keyof typeof ADVICE;

export interface FallbackReason {
  code: FallbackCode;
  message: string;
}

export function reason(code: FallbackCode, detail = ''): FallbackReason {
  const [what, remedy] = ADVICE[code];
  return { code, message: `${what}${detail && ` (${detail})`}. ${remedy}.` };
}

const CODES: Partial<Record<Cause, FallbackCode>> = {
  [Cause.NotBuilt]: 'SDP_NOT_BUILT',
  [Cause.NoLibrary]: 'SDP_NO_LIBRARY',
  [Cause.NoDevice]: 'SDP_NO_DEVICE',
  [Cause.NoRoute]: 'SDP_NO_ROUTE',
  [Cause.NoListener]: 'SDP_NO_LISTENER',
  [Cause.Timeout]: 'SDP_TIMEOUT',
  [Cause.Busy]: 'SDP_BACKLOG_FULL',
  [Cause.OtherUser]: 'SDP_OTHER_USER',
  [Cause.LockedMemory]: 'SDP_LOCKED_MEMORY',
  [Cause.MemoryLimit]: 'SDP_MEMORY_LIMIT',
};

export function reasonFor({ cause, detail }: Failure): FallbackReason {
  return reason(CODES[cause] ?? 'SDP_SYSTEM_ERROR', detail);
}

/** Whether it says only that a fabric is absent, which is no news if another fabric got further. */
export function isAbsence({ cause }: Failure): boolean {
  return cause >= Cause.NotBuilt && cause <= Cause.NoRoute;
}

/** Puts `why` on the error that Node is about to emit, if that `stillApplies` by then. */
export function explainNextError(
  emitter: EventEmitter,
  why: FallbackReason,
  stillApplies = () => true,
): void {
  emitter.once(errorMonitor, (error: Error) => {
    if (stillApplies()) Object.assign(error, { fallbackReason: why });
  });
}
