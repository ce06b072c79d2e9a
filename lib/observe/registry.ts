// This thread's open sockets and servers, and the totals of the process.
import { loadError, native } from '../platform/binding.js';
import type { NodeServer, NodeSocket } from '../platform/node-internals.js';
import { policy } from '../platform/policy.js';
import { FALLBACK_CODES, type FallbackCode } from '../platform/reasons.js';
import { COUNTERS, MESSAGE_COUNTERS, TRANSPORT_COUNTERS, VERBS_COUNTERS } from '../platform/tables.js';
import type { Counts, Stats } from '../platform/types.js';

export const liveServers = new Set<NodeServer>();
export const liveSockets = new Set<NodeSocket>();

const zeros = <Names extends readonly string[]>(names: Names) =>
  Object.fromEntries(names.map((name) => [name, 0])) as Counts<Names>;

const totalsWithoutAddon: Stats = {
  established: zeros(TRANSPORT_COUNTERS),
  fallbacks: {},
  ...zeros(COUNTERS),
  sent: zeros(MESSAGE_COUNTERS),
  received: zeros(MESSAGE_COUNTERS),
  verbs: zeros(VERBS_COUNTERS),
};

/** The totals since the process began, and some gauges. */
export const stats = (): Stats => (loadError ? structuredClone(totalsWithoutAddon) : native.stats());

export function countEstablished(transport: keyof Stats['established']): void {
  if (loadError) totalsWithoutAddon.established[transport]++;
  else policy.countOutcome(TRANSPORT_COUNTERS.indexOf(transport), -1);
}

export function countFallback(code: FallbackCode): void {
  if (loadError) totalsWithoutAddon.fallbacks[code] = (totalsWithoutAddon.fallbacks[code] ?? 0) + 1;
  else policy.countOutcome(-1, FALLBACK_CODES.indexOf(code));
}
