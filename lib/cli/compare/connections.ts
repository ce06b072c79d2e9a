// The connections of one run, from the log that its processes have written. Each counts once, whether one of its ends
// has written of it or both.
import { open } from 'node:fs/promises';
import { newTally, type Tally } from '../../observe/traffic.js';
import type { LogLine } from '../../observe/traffic-log.js';
import { endpoint } from '../output.js';
import { amount } from '../stat/totals.js';

/** Bytes are read and written as the clients see them. */
export interface Connections {
  transports: Record<string, Tally>;
  reasons: Record<string, Tally & { destinations: Record<string, Tally> }>;
}

/** One end's account of a connection. */
interface Account {
  isClient: boolean;
  client: string;
  server: string;
  transport: string;
  reason: string | undefined;
  toClient: number;
  toServer: number;
}

const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
const sizeOf = ({ toClient, toServer }: Account): number => toClient + toServer;

function accountOf({ connection }: LogLine): Account {
  const isClient = connection.role === 'client';
  const inOrder = <Value>(own: Value, peers: Value): [Value, Value] =>
    isClient ? [own, peers] : [peers, own];
  const [client, server] = inOrder(
    endpoint(text(connection.localAddress), amount(connection.localPort)),
    endpoint(text(connection.remoteAddress), amount(connection.remotePort)),
  );
  const [toClient, toServer] = inOrder(amount(connection.bytesRead), amount(connection.bytesWritten));
  const [transport = 'tcp', reason] = [text(connection.transport), text(connection.fallbackReason?.code)];
  return { isClient, client, server, transport, reason, toClient, toServer };
}

/** The last word of each end. Of a parent and a child that have both held one, it is that of the busier. */
async function readAccounts(path: string): Promise<Account[]> {
  const latest = new Map<string, Account>();
  for await (const line of (await open(path)).readLines()) {
    try {
      const entry: LogLine = JSON.parse(line);
      const account = accountOf(entry);
      const key = `${amount(entry.inode)} ${account.client} ${account.server}`;
      const earlier = latest.get(key);
      if (!earlier || sizeOf(account) >= sizeOf(earlier)) latest.set(key, account);
    } catch {
      // Its writer was killed in the middle of it.
    }
  }
  return [...latest.values()];
}

/** A server knows little more than that its client made no offer, so the client's reason comes first. */
function merge(client: Account | undefined, server: Account | undefined): Account {
  if (!client || !server) return (client ?? server) as Account;
  const onSdp = [client, server].find(({ transport }) => transport !== 'tcp');
  return {
    ...client,
    transport: onSdp?.transport ?? 'tcp',
    reason: onSdp ? undefined : (client.reason ?? server.reason),
    toClient: Math.max(client.toClient, server.toClient),
    toServer: Math.max(client.toServer, server.toServer),
  };
}

function pairUp(accounts: Account[]): Account[] {
  // A client's port may have served several connections in a row.
  const byAddresses = new Map<string, [clients: Account[], servers: Account[]]>();
  for (const account of accounts) {
    const key = `${account.client} ${account.server}`;
    const ends = byAddresses.get(key) ?? [[], []];
    byAddresses.set(key, ends);
    ends[account.isClient ? 0 : 1].push(account);
  }
  return [...byAddresses.values()].flatMap(([clients, servers]) =>
    Array.from({ length: Math.max(clients.length, servers.length) }, (_, at) =>
      merge(clients[at], servers[at]),
    ),
  );
}

function add(tally: Tally, { toClient, toServer }: Account): void {
  tally.connections++;
  tally.bytesRead += toClient;
  tally.bytesWritten += toServer;
}

export async function readConnections(path: string): Promise<Connections> {
  const { transports, reasons }: Connections = {
    transports: Object.create(null),
    reasons: Object.create(null),
  };
  for (const connection of pairUp(await readAccounts(path))) {
    const { transport, reason, server } = connection;
    transports[transport] ??= newTally();
    add(transports[transport], connection);
    if (!reason) continue;
    reasons[reason] ??= { ...newTally(), destinations: {} };
    const { destinations } = reasons[reason];
    destinations[server] ??= newTally();
    for (const tally of [reasons[reason], destinations[server]]) add(tally, connection);
  }
  return { transports, reasons };
}
