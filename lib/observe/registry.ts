// This thread's open sockets and servers, and its totals.
import type { Server } from 'node:net';
import type { NodeSocket } from '../platform/node-internals.js';
import type { Stats, Transport } from '../platform/types.js';

export type LiveServer = Server & { readonly transports: Transport[] };

export const liveServers = new Set<LiveServer>();
export const liveSockets = new Set<NodeSocket>();
export const totals: Pick<Stats, 'established' | 'fallbacks'> = {
  established: { rdma: 0, shm: 0, tcp: 0 },
  fallbacks: {},
};
