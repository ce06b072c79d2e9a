// Pairs the two ends of each connection, and adds the connections up by who talks to whom.
import type { Program } from '../host/programs.js';
import { endpoint } from '../output.js';
import type { End } from './sampler.js';

/** The sockets of one network namespace, and the addresses that it has. */
export interface Sample {
  ends: End[];
  /** Whether it is the one that this command runs in. */
  isOwn: boolean;
}

export interface Side {
  program: Program;
  pids: Set<number>;
  address: string;
  /** Undefined for another host. */
  sample: Sample | undefined;
}

export interface Hop {
  client: Side;
  server: Side;
  port: number;
  connections: number;
  bytes: number;
  messages: number;
  /** Of those bytes, how many were on connections that ended before they could gain. */
  shortBytes: number;
}

interface Located {
  end: End;
  sample: Sample;
}

interface Connection {
  clients: Located[];
  servers: Located[];
}

// As native/hooks/candidates.h counts it, before a connection is worth joining.
const SHORT = { messages: 32, bytes: 256 * 1024 };
const UNKNOWN: Program = { name: undefined, uid: undefined };

const isLoopback = (address: string): boolean => address.startsWith('127.') || address === '::1';
const isWildcard = (address: string): boolean => address === '0.0.0.0' || address === '::';

function listenerFinder({ ends }: Sample): (end: End) => End | undefined {
  const byPort = new Map<number, End[]>();
  for (const end of ends)
    if (end.listens) byPort.set(end.localPort, [...(byPort.get(end.localPort) ?? []), end]);
  return ({ localAddress, localPort }) =>
    byPort
      .get(localPort)
      ?.find((each) => each.localAddress === localAddress || isWildcard(each.localAddress));
}

/** By their addresses, which several in a row may have had. */
function groupByAddresses(samples: Sample[]): Connection[] {
  const groups = new Map<string, Connection>();
  for (const [index, sample] of samples.entries()) {
    const listenerOf = listenerFinder(sample);
    for (const end of sample.ends) {
      if (end.listens || end.bytes === 0) continue;
      const [local, remote] = [
        endpoint(end.localAddress, end.localPort),
        endpoint(end.remoteAddress, end.remotePort),
      ];
      const key = `${isLoopback(end.localAddress) ? index : ''} ${[local, remote].sort()}`;
      const group = groups.get(key) ?? { clients: [], servers: [] };
      groups.set(key, group);
      const listener = listenerOf(end);
      if (listener && !end.program.name) Object.assign(end, { program: listener.program, pid: listener.pid });
      (listener ? group.servers : group.clients).push({ end, sample });
    }
  }
  // Where the listener has closed, the server is most likely the one with the lower port.
  for (const group of groups.values()) {
    if (group.servers.length > 0 || new Set(group.clients.map(({ end }) => end.localPort)).size < 2) continue;
    group.servers = group.clients.filter(({ end }) => end.localPort < end.remotePort);
    group.clients = group.clients.filter(({ end }) => end.localPort >= end.remotePort);
  }
  return [...groups.values()];
}

/** An end that was not seen is on another host, unless its address says otherwise. */
function sideOf(own: Located | undefined, other: Located): Side {
  const address = own?.end.localAddress ?? other.end.remoteAddress;
  const isHere = isLoopback(address) || address === other.end.localAddress;
  return {
    program: own?.end.program ?? UNKNOWN,
    pids: new Set(own?.end.pid ? [own.end.pid] : []),
    address,
    sample: own?.sample ?? (isHere ? other.sample : undefined),
  };
}

function hopOf(client: Located | undefined, server: Located | undefined): Hop {
  const either = (client ?? server) as Located;
  const ends = [client?.end, server?.end].filter((end) => !!end);
  const [bytes, messages] = [
    Math.max(...ends.map((end) => end.bytes)),
    Math.max(...ends.map((end) => end.messages)),
  ];
  const isShort = ends.some((end) => end.isWhole) && messages < SHORT.messages && bytes < SHORT.bytes;
  return {
    client: sideOf(client, either),
    server: sideOf(server, either),
    port: server?.end.localPort ?? either.end.remotePort,
    connections: 1,
    bytes,
    messages,
    shortBytes: isShort ? bytes : 0,
  };
}

function addUp(hops: Hop[], keyOf: (hop: Hop) => unknown[]): Hop[] {
  const sums = new Map<string, Hop>();
  for (const hop of hops) {
    const key = JSON.stringify(keyOf(hop));
    const sum = sums.get(key);
    if (!sum) {
      sums.set(key, hop);
      continue;
    }
    for (const field of ['connections', 'bytes', 'messages', 'shortBytes'] as const) sum[field] += hop[field];
    for (const side of ['client', 'server'] as const)
      for (const pid of hop[side].pids) sum[side].pids.add(pid);
  }
  return [...sums.values()];
}

/** The busiest come first. */
export function findHops(samples: Sample[]): Hop[] {
  const who = ({ program, sample }: Side) => [program.name, program.uid, sample && samples.indexOf(sample)];
  const destination = ({ server, port }: Hop) => [...who(server), server.address, port];
  const keyOf = (hop: Hop) => [...who(hop.client), ...destination(hop)];
  const hops = addUp(
    groupByAddresses(samples).flatMap(({ clients, servers }) =>
      Array.from({ length: Math.max(clients.length, servers.length) }, (_, at) =>
        hopOf(clients[at], servers[at]),
      ),
    ),
    keyOf,
  );
  // Most short connections come and go between two samples. They belong to the one client that was seen making such.
  for (const hop of hops.filter(({ client }) => client.sample && !client.program.name)) {
    const [only, another] = hops.filter(
      (each) =>
        each.client.program.name &&
        each.shortBytes > 0 &&
        (hop.client.program.uid ?? each.client.program.uid) === each.client.program.uid &&
        String(destination(each)) === String(destination(hop)),
    );
    if (only && !another) hop.client = { ...only.client, pids: new Set() };
  }
  return addUp(hops, keyOf).sort((a, b) => b.bytes - a.bytes);
}
