// This thread's open sockets and servers, and the totals of the process.
import { loadError } from '../platform/binding.js';
import { zeros } from '../platform/counters.js';
import type { NodeServer, NodeSocket } from '../platform/node-internals.js';
import { policy } from '../platform/policy.js';
import { FALLBACK_CODES, type FallbackCode } from '../platform/reasons.js';
import { TRANSPORT_COUNTERS } from '../platform/tables.js';
import type { Stats } from '../platform/types.js';

export const liveServers = new Set<NodeServer>();
export const liveSockets = new Set<NodeSocket>();

export const totalsWithoutAddon: Pick<Stats, 'established' | 'fallbacks'> = {
  established: zeros(TRANSPORT_COUNTERS),
  fallbacks: {},
};

export function countEstablished(transport: keyof Stats['established']): void {
  if (loadError) totalsWithoutAddon.established[transport]++;
  else policy.countOutcome(TRANSPORT_COUNTERS.indexOf(transport), -1);
}

export function countFallback(code: FallbackCode): void {
  if (loadError) totalsWithoutAddon.fallbacks[code] = (totalsWithoutAddon.fallbacks[code] ?? 0) + 1;
  else policy.countOutcome(-1, FALLBACK_CODES.indexOf(code));
}
