// Why a socket is not on SDP. The codes are stable; docs/troubleshooting.md has a row for each.
import { type EventEmitter, errorMonitor } from 'node:events';
import { Cause, type Failure } from './binding.js';

const FOR_CONTAINERS = 'For a container on this host, give both ends one `directory` instead';

const ADVICE = {
  SDP_NOT_BUILT: [
    'sdp-net was built without RDMA',
    'Install the libibverbs and librdmacm headers, then rebuild it',
  ],
  SDP_NO_LIBRARY: [
    'The RDMA libraries did not load',
    `Install rdma-core (libibverbs and librdmacm). ${FOR_CONTAINERS}`,
  ],
  SDP_NO_DEVICE: [
    'This host has no RDMA device',
    `Run \`npx sdp-net doctor\` to see how to get one. ${FOR_CONTAINERS}`,
  ],
  SDP_NO_ROUTE: [
    'No allowed SDP transport leads to that address',
    `Use an address of this host, or one on an RDMA interface. ${FOR_CONTAINERS}`,
  ],
  SDP_NO_LISTENER: [
    'Nothing listens for SDP at that address and port',
    'Run the server with sdp-net too; if it has it and is in a container, give both ends one `directory` and dial its own address',
  ],
  SDP_NOT_IN_DIRECTORY: [
    'No server has that address and port in the shared directory',
    "Give the server the same directory, and dial its own address, not a published port or a service's address",
  ],
  SDP_BAD_DIRECTORY: [
    'The shared directory cannot be used',
    'Create it, and let the users of both ends write to it',
  ],
  SDP_SERVER_OUT_OF_FILES: [
    'The server has run out of file descriptors',
    "Raise the server's `ulimit -n` (LimitNOFILE)",
  ],
  SDP_TIMEOUT: [
    'The SDP attempt got no answer in time',
    'Check that the peer has RDMA and is not stalled, or raise fallbackDelay',
  ],
  SDP_PORT_UNPROVEN: [
    'The RDMA listener has not shown that it owns the TCP port too',
    'Upgrade the server, let TCP reach it without NAT, and see who has the port with `rdma resource show cm_id`',
  ],
  SDP_BACKLOG_FULL: [
    "The server's SDP backlog stayed full, or all of its workers stayed busy",
    'Raise its backlog and maxBacklog, add workers, or raise fallbackDelay',
  ],
  SDP_OTHER_USER: [
    'The other end belongs to another user',
    'If you trust that user, list each in the allowUsers of the other',
  ],
  SDP_NAME_TAKEN: [
    "Another process holds this server's name for shared memory",
    'Find it with `ss -xlp` under @sdp-net/, or use another port',
  ],
  SDP_RDMA_PORT_TAKEN: [
    "Another RDMA program has this server's port number",
    'Find it with `rdma resource show cm_id`, or use another port',
  ],
  SDP_IWARP: [
    "The RDMA device is an iWARP one, which can't share a port with TCP",
    "To use it, leave 'tcp' out of transports at both ends, and don't share the port",
  ],
  SDP_LOCKED_MEMORY: ['There is too little lockable memory for RDMA', 'Raise `ulimit -l` (LimitMEMLOCK)'],
  SDP_MEMORY_LIMIT: [
    "SDP's buffers have reached memoryLimit",
    'Raise memoryLimit, or hold fewer connections',
  ],
  SDP_SYSTEM_ERROR: ['Setting up SDP failed', 'Run `npx sdp-net doctor`, and check the limit on open files'],
  SDP_NO_ADDON: [
    "sdp-net's native addon did not load",
    'On Linux, reinstall sdp-net, or build it with `npm explore sdp-net -- npm run compile`',
  ],
  SDP_UNSUPPORTED_NODE: ['This version of Node lacks something that sdp-net needs', 'Upgrade sdp-net'],
  SDP_SHARED_PORT: [
    'The socket was bound beforehand in a way that SDP cannot follow',
    'Let a client bind its own socket, and tie a listener to an address in place of a device',
  ],
  SDP_CLIENT_USED_TCP: [
    'The client connected over TCP',
    "Run it with sdp-net too; if it does, see its own socket's fallbackReason",
  ],
  SDP_PASSED_ON: [
    'The connection returned to TCP, because one end passed its socket on',
    'Run the process that receives the socket with sdp-net, and close the socket in the sender',
  ],
  SDP_UNVERIFIED: [
    'The kernel cannot show which process holds the other end',
    "Dial the server's own address, without NAT or a proxy, and allow both ends netlink sockets or /proc/net",
  ],
  SDP_OUT_OF_FILES: [
    'sdp-net has used up its share of the file descriptors of this process',
    'Raise `ulimit -n` (LimitNOFILE)',
  ],
  SDP_NOT_HOOKED: [
    "sdp-net cannot divert this program's socket calls",
    'Use a build of Node that is linked dynamically to the C library',
  ],
} as const;

export type FallbackCode = keyof typeof ADVICE;
export const isFallbackCode = (code: string): code is FallbackCode => Object.hasOwn(ADVICE, code);

export interface FallbackReason {
  code: FallbackCode;
  message: string;
}

export function reason(
  code: FallbackCode,
  detail = '',
  advice: readonly [what: string, remedy: string] = ADVICE[code],
): FallbackReason {
  const [what, remedy] = advice;
  return { code, message: `${what}${detail && ` (${detail})`}. ${remedy}.` };
}

const CODES: Partial<Record<Cause, FallbackCode>> = {
  [Cause.NotBuilt]: 'SDP_NOT_BUILT',
  [Cause.NoLibrary]: 'SDP_NO_LIBRARY',
  [Cause.NoDevice]: 'SDP_NO_DEVICE',
  [Cause.NoRoute]: 'SDP_NO_ROUTE',
  [Cause.NoListener]: 'SDP_NO_LISTENER',
  [Cause.Timeout]: 'SDP_TIMEOUT',
  [Cause.Unproven]: 'SDP_PORT_UNPROVEN',
  [Cause.Busy]: 'SDP_BACKLOG_FULL',
  [Cause.OtherUser]: 'SDP_OTHER_USER',
  [Cause.LockedMemory]: 'SDP_LOCKED_MEMORY',
  [Cause.MemoryLimit]: 'SDP_MEMORY_LIMIT',
  [Cause.ServerDescriptors]: 'SDP_SERVER_OUT_OF_FILES',
  [Cause.NotInDirectory]: 'SDP_NOT_IN_DIRECTORY',
  [Cause.BadDirectory]: 'SDP_BAD_DIRECTORY',
  [Cause.Iwarp]: 'SDP_IWARP',
  [Cause.ClientUsedTcp]: 'SDP_CLIENT_USED_TCP',
  [Cause.PassedOn]: 'SDP_PASSED_ON',
  [Cause.Unverified]: 'SDP_UNVERIFIED',
  [Cause.Descriptors]: 'SDP_OUT_OF_FILES',
  [Cause.NotHooked]: 'SDP_NOT_HOOKED',
};

/** For a Unix path, where SDP is off unless asked for. */
export function reasonForPath(failure: Failure): FallbackReason {
  if (failure.cause !== Cause.NoListener) return reasonFor(failure);
  return reason('SDP_NO_LISTENER', '', [
    'Nothing listens for SDP beside that socket file',
    'The server needs sdp-net with unixPaths, in this network namespace',
  ]);
}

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
