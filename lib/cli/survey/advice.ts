// What each hop could use, and the settings with which it would.
import { devices } from '../../observe/reports.js';
import { userNameOf } from '../host/programs.js';
import { loadingVariable, type Variables } from '../host/settings.js';
import type { Hop, Side } from './hops.js';

export interface Advice {
  transport: 'shm' | 'rdma' | 'tcp';
  /** Why it would stay on TCP, or what else it needs. */
  note: string | null;
  /** Null if it would stay on TCP. */
  settings: { client: Variables; server: Variables } | null;
}

const SHARED_FOLDER = '/run/sdp';

const sidesOf = ({ client, server }: Hop): [Side, Side][] => [
  [client, server],
  [server, client],
];
const isBetweenNamespaces = ({ client, server }: Hop): boolean => client.sample !== server.sample;

function judge(hop: Hop, rdmaAddresses: string[]): Omit<Advice, 'settings'> {
  const here = [hop.client, hop.server].filter(({ sample }) => sample);
  const blocked = here.find(({ program }) => program.obstacle)?.program;
  if (blocked) return { transport: 'tcp', note: `${blocked.name} ${blocked.obstacle}.` };
  if (here.length < 2 && !rdmaAddresses.includes(here[0]?.address ?? ''))
    return {
      transport: 'tcp',
      note: 'The other end is on another host or behind NAT, and no RDMA adapter leads there.',
    };
  const notes = [
    here.length < 2 && 'The other host needs an RDMA adapter too.',
    here.length === 2 &&
      isBetweenNamespaces(hop) &&
      `Mount one folder at ${SHARED_FOLDER} in both containers.`,
    hop.shortBytes > hop.bytes / 2 &&
      'Its connections are too short to gain. Keep them open, as with keep-alive or a pool.',
    here.length === 2 &&
      here.every(({ program }) => program.hasSdpNet) &&
      'Both ends have sdp-net: `sdp-net stat` says why this is on TCP.',
  ];
  return { transport: here.length < 2 ? 'rdma' : 'shm', note: notes.filter(Boolean).join(' ') || null };
}

/** A program has one environment, so its settings cover all of its hops. */
function settingsFor(side: Side, onShm: Hop[]): Variables {
  const { name, uid, hasOwnUsers } = side.program;
  const isSame = (other: Side) =>
    other.program.name === name && other.program.uid === uid && other.sample === side.sample;
  const peers = onShm.flatMap(sidesOf).flatMap(([own, peer]) => (isSame(own) ? [peer] : []));
  const uids = new Set(peers.flatMap(({ program }) => (program.uid === uid ? [] : (program.uid ?? []))));
  // A container has names of its own for its users.
  const users =
    hasOwnUsers && uids.size > 0 ? ['*'] : Array.from(uids, side.sample?.isOwn ? userNameOf : String);
  return {
    ...loadingVariable(side.program),
    ...(users.length > 0 && { SDP_ALLOW_USERS: users.sort().join() }),
    ...(peers.some(({ sample }) => sample !== side.sample) && { SDP_DIRECTORY: SHARED_FOLDER }),
  };
}

export function advise(hops: Hop[]): (Hop & Advice)[] {
  const rdmaAddresses = devices().flatMap(({ ports }) => ports.flatMap(({ addresses }) => addresses));
  const judged = hops.map((hop) => ({ ...hop, ...judge(hop, rdmaAddresses) }));
  const onShm = judged.filter(({ transport }) => transport === 'shm');
  return judged.map((hop) => ({
    ...hop,
    settings:
      hop.transport === 'tcp'
        ? null
        : { client: settingsFor(hop.client, onShm), server: settingsFor(hop.server, onShm) },
  }));
}
