// This thread's open sockets and servers, and the totals of the process.
import { loadError, native } from '../platform/binding.js';
import type { NodeServer, NodeSocket } from '../platform/node-internals.js';
import { policy } from '../platform/policy.js';
import { FALLBACK_CODES, type FallbackCode } from '../platform/reasons.js';
import { COUNTERS, MESSAGE_COUNTERS, TRANSPORT_COUNTERS, VERBS_COUNTERS } from '../platform/tables.js';
import { TokenTable } from '../platform/token-table.js';
import type { Counts, Stats, Transport } from '../platform/types.js';
import { stateOf } from '../stream/socket-state.js';

export const liveServers = new Set<NodeServer>();

const sockets = new TokenTable<NodeSocket>();

export const liveSockets = {
  has: (socket: NodeSocket): boolean => sockets.get(stateOf(socket).listedAs) === socket,
  add(socket: NodeSocket): void {
    if (liveSockets.has(socket)) return;
    const state = stateOf(socket);
    state.listedAs = sockets.newToken();
    sockets.set(state.listedAs, socket);
  },
  delete: (socket: NodeSocket): boolean =>
    liveSockets.has(socket) && sockets.delete(stateOf(socket).listedAs),
  all: (): NodeSocket[] => sockets.values(),
};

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

const REASON_NUMBERS = new Map(FALLBACK_CODES.map((code, index) => [code, index]));

/** Counts a connection that has been established, or a reason for TCP, or both. */
export function countOutcome(transport: Transport | undefined, code: FallbackCode | undefined): void {
  const established = transport === 'ipc' ? undefined : transport;
  if (!loadError) {
    policy.countOutcome(
      established ? TRANSPORT_COUNTERS.indexOf(established) : -1,
      code ? (REASON_NUMBERS.get(code) as number) : -1,
    );
    return;
  }
  if (established) totalsWithoutAddon.established[established]++;
  if (code) totalsWithoutAddon.fallbacks[code] = (totalsWithoutAddon.fallbacks[code] ?? 0) + 1;
}
