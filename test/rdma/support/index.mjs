// The harness's `test`, with two more fixtures: `A` and `B`, a program on each host (see guest.cjs). Node starts
// slowly there, so they last for the whole run. A test that harms or restricts one starts its own.
import { test as base, expect, nextPort } from '../../support/guests/index.mjs';
import { startProgram } from './program.mjs';

export { setTimeout as sleep } from 'node:timers/promises';
export { dropRdma } from './outages.mjs';
export { expect, nextPort, startProgram };

export const KiB = 1024;
export const MiB = 1024 * KiB;
/** No fallback, and a fault in the credits breaks the queue pair at once. */
export const RDMA = { transports: ['rdma'], rnrRetryCount: 0 };
/** The same by SDP's own dial, with no TCP connection. */
export const DIRECT = { ...RDMA, directDial: true };
/** For a test of the error that a direct dial's failed path gives. */
export const NO_RESUME = { resumeTimeout: 0 };
/** Where fallbackDelay is not the subject: an emulated host can take longer than the default. */
export const PATIENT = { fallbackDelay: 60_000 };

export const eventually = (read, timeout = 30_000) => expect.poll(read, { timeout, interval: 100 });

async function useResident(host, use, mayMove) {
  const program = startProgram(host, { keep: 'resident' });
  await use(program);
  program.process.kill('SIGCONT');
  const { held, moves } = await program.reset();
  if (Object.values(held).some((amount) => amount !== 0)) {
    await host.killAll({ keptToo: true });
    throw new Error(`host ${host.name} still holds ${JSON.stringify(held)} after the test`);
  }
  if (moves > 0 && !mayMove) throw new Error(`${moves} streams of host ${host.name} failed, and resumed`);
}

const withResidents = (mayMove) =>
  base.extend({
    A: ({ a }, use) => useResident(a, use, mayMove),
    B: ({ b }, use) => useResident(b, use, mayMove),
  });

/** It fails if a stream of `A` or `B` has moved, since that would hide whatever broke its queue pair. */
export const test = withResidents(false);
export const testWithMoves = withResidents(true);

/** Connects two programs over RDMA. `sdp` and `behaviour` are for both ends, `server` and `client` for one. */
export async function link(A, B, { sdp, behaviour, server = {}, client = {} } = {}) {
  const port = nextPort();
  const options = (own) => ({ port, behaviour, ...own, sdp: { ...RDMA, ...sdp, ...own.sdp } });
  const listener = await A.listen(options(server));
  const dialed = await B.connect({ host: A.address, ...options(client) });
  const { transport, error } = await dialed.ready();
  expect(transport, error?.fallbackReason?.message).toBe('rdma');
  return { listener, port, client: dialed, server: await listener.accept() };
}

export const linkDirectly = (A, B, { sdp, ...options } = {}) =>
  link(A, B, { ...options, sdp: { ...DIRECT, ...sdp } });

/** The same with default options, under which a stream may begin on TCP. Resolves once both ends are on RDMA. */
export async function linkByDefault(A, B, { behaviour, server = {}, client = {} } = {}) {
  const port = nextPort();
  const listener = await A.listen({ port, behaviour, ...server });
  const ends = {
    client: await B.connect({ host: A.address, port, behaviour, ...client }),
    server: await listener.accept(),
  };
  for (const end of Object.values(ends)) expect(outcome(await end.joined())).toBe('rdma');
  return { listener, port, ...ends };
}

/** For `test.for`: the two ways to RDMA. */
export const DIALS = [
  ['joined', RDMA],
  ['dialled directly', DIRECT],
];

/** The state of an end that has received `bytes` and closed in good order, after those `moves`. */
export const complete = (bytes, moves = []) => ({
  moves,
  received: bytes,
  intact: true,
  pendingWrites: 0,
  failedWrites: 0,
  events: expect.toSatisfy((events) => /^(connect,)?end,close$/.test(String(events))),
});

/** Sends `bytes` each way at once, ends, and expects all to arrive. Returns both ends' last states. */
export async function exchange({ client, server }, bytes, { moves, ...options } = {}) {
  const ends = [client, server];
  const before = await Promise.all(ends.map((end) => end.state()));
  await Promise.all(ends.map((end) => end.send(bytes, { end: true, ...options })));
  const states = await Promise.all(ends.map((end) => end.closed()));
  expect(
    states
      .map(({ error }) => error?.message ?? '')
      .join(' ')
      .trim(),
  ).toBe('');
  expect(states).toMatchObject([1, 0].map((peer) => complete(before[peer].sent + bytes, moves)));
  return states;
}

/** Connects to a listener and trades some bytes. Returns the last states of the client and the server. */
export async function visit(B, listener, options) {
  const client = await B.connect({ port: (await listener.state()).port, ...options });
  const { error, transport } = await client.ready();
  expect(error).toBeUndefined();
  const server = await listener.accept();
  // A server that has not raised fallbackDelay may have seen the connection before it joined.
  if (transport === 'rdma') await server.joined();
  return exchange({ client, server }, 5000);
}

/** Reaches a server that answers one byte by six routes, each of which is made to wait for its join. */
export async function visitByEachRoute(B, { address, address6 }, port) {
  const routes = [
    [address, B.address],
    [`::ffff:${address}`, `::ffff:${B.address}`],
    [address6, B.address6],
  ].flatMap(([host, localAddress]) => [{ host }, { host, localAddress }]);
  const states = [];
  for (const route of routes) {
    const client = await B.connect({ ...route, port, sdp: PATIENT });
    await client.send(1, { end: true });
    states.push(await client.closed());
  }
  return tally(states, outcome);
}

export const ECHO = { echo: true };

/** How many of `states` give each value. */
export function tally(states, pick) {
  const counts = {};
  for (const key of states.map(pick)) counts[key] = (counts[key] ?? 0) + 1;
  return counts;
}

/** For tally. */
export const outcome = ({ error, transport, fallbackReason }) =>
  error?.code ?? fallbackReason?.code ?? transport;

/** Stops a program's process, until the returned function is called. */
export async function freeze(host, { process }) {
  await host.run(`kill -STOP ${process.pid}`);
  return () => process.kill('SIGCONT');
}

/** Returns a function that tells how much each of a program's counters has risen since now. */
export async function meter(program) {
  const minus = (now, then) =>
    typeof now === 'number'
      ? now - (then ?? 0)
      : Object.fromEntries(Object.entries(now).map(([name, value]) => [name, minus(value, then[name])]));
  const before = await program.stats();
  return async () => minus(await program.stats(), before);
}

/** For dropRdma: connection manager messages, by the attribute in their datagram's header. */
const cmMessage = (attribute) => `@th,64,8 0x64 @th,352,16 ${attribute}`;
export const CM = { request: cmMessage(0x10), reply: cmMessage(0x13) };
