// What `doctor --verify` puts connections through. Each trial checks every byte, and throws if it fails.
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Socket, stats } from '../../net/api.js';
import { byteSize } from '../output.js';
import type { Open } from '../sockets.js';
import { corrupt, openEcho, shortConnections, stream } from '../workloads/client.js';
import { encodeRequest, Service } from '../workloads/protocol.js';
import type { Finding } from './check.js';

/** `open` gives connections on SDP. A trial that could go on for ever stops after `milliseconds`. */
export type Trial = (open: Open, milliseconds: number) => Promise<Finding>;

const KiB = 1024;
const BLOCK = 512 * KiB;
const COPIED = { zeroCopyThreshold: 0 };
const AT_ONCE = 32;

const range = (from: number, to: number): number[] => Array.from({ length: to - from }, (_, i) => from + i);
const echoing = (open: Open, sdp = COPIED) => openEcho(() => open(sdp)) as Promise<Socket>;

function infoOf(socket: Socket) {
  const info = socket.sdpInfo?.();
  if (socket.destroyed || !info) throw socket.errored ?? new Error('The server closed the connection');
  return info;
}

/** Sends random bytes, in writes of these sizes, and waits until they have all come back. */
async function echo(socket: Socket, sizes: number[]): Promise<number> {
  infoOf(socket);
  const writes = sizes.map((size) => randomBytes(size));
  const sent = Buffer.concat(writes);
  let received = 0;
  for (const write of writes) socket.write(write);
  for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
    if (!chunk.equals(sent.subarray(received, received + chunk.length))) break;
    received += chunk.length;
    if (received === sent.length) return received;
  }
  throw corrupt();
}

/** Sends `size` random bytes and the end of the stream, and checks that they come back before the server's end. */
export async function echoAndEnd(open: Open, size: number): Promise<void> {
  const sent = randomBytes(size);
  if (!sent.equals(await buffer((await echoing(open)).end(sent)))) throw corrupt();
}

/** Runs `step` at least once, and adds up what it gives. */
async function during(milliseconds: number, step: () => Promise<number>): Promise<number> {
  const end = performance.now() + milliseconds;
  let total = 0;
  do total += await step();
  while (performance.now() < end);
  return total;
}

// Around every adapter's inline limit, and the size of the first buffers.
const messageSizes: Trial = async (open) => {
  const socket = await echoing(open);
  const sizes = [...range(1, 260), ...range(2040, 2056)];
  for (const size of sizes) await echo(socket, [size]);
  return `${sizes.length} sizes went there and back`;
};

const streams: Trial = async (open, milliseconds) => {
  const socket = await echoing(open);
  const sizes = [1, 70_001, 63, 200, 2048, 300_000, 2049, 65_536, 7];
  const bytes = await during(2 * milliseconds, () => echo(socket, sizes));
  return `${byteSize(bytes)} each way, in writes of mixed sizes`;
};

const manyAtOnce: Trial = async (open, milliseconds) => {
  const sockets = await Promise.all(range(0, AT_ONCE).map(() => echoing(open)));
  const totals = await Promise.all(
    sockets.map((socket) => during(milliseconds, () => echo(socket, [100, 5000]))),
  );
  return `${AT_ONCE} connections moved ${byteSize(totals.reduce((sum, each) => sum + each))} each way`;
};

// The pause also has the adapter send an empty Write, which is how an idle peer is probed.
const resizes: Trial = async (open) => {
  const socket = (await echoing(open)).setKeepAlive(true, 1000);
  const small = infoOf(socket).recvSize;
  const grow = async (): Promise<number> => {
    for (let i = 0; i < 16 && infoOf(socket).recvSize === small; i++) await echo(socket, [BLOCK]);
    return infoOf(socket).recvSize;
  };
  const large = await grow();
  const detail = "buffers did not grow: see this host's lock limit and SDP_ settings";
  if (large === small) return { status: 'warning', detail };
  while (infoOf(socket).recvSize > small) await sleep(50);
  if ((await grow()) === small) throw new Error('Buffers did not grow a second time');
  return `buffers grew from ${byteSize(small)} to ${byteSize(large)}, shrank when idle, and grew again`;
};

const zeroCopy: Trial = async (open, milliseconds) => {
  const socket = await echoing(open, { zeroCopyThreshold: 64 * KiB });
  if (infoOf(socket).initiatorDepth === 0) {
    return { status: 'absent', detail: 'RDMA Read is not used on this connection, as on iWARP and shm' };
  }
  await during(milliseconds, () => echo(socket, [BLOCK]));
  const out = infoOf(socket).zeroCopyBytes;
  const before = stats().zeroCopyBytes;
  // Just above the server's default threshold.
  await stream(() => open(), { size: 1025 * KiB, milliseconds: milliseconds });
  const back = stats().zeroCopyBytes - before;
  const detail = `the server read ${byteSize(out)} from this host, and this host ${byteSize(back)} from it`;
  if (out > 0 && back > 0) return detail;
  const fix = ['A host lends no memory if its lock limit is low, or before Linux 5.12 or rdma-core 35.'];
  return { status: 'warning', detail, fix };
};

const closes: Trial = async (open, milliseconds) => {
  await during(milliseconds, async () => {
    await echoAndEnd(open, BLOCK);
    return (await stream(() => open(), { size: BLOCK, milliseconds: 0 })).count;
  });
  const { count } = await shortConnections(() => open(), { milliseconds });
  return `nothing lost when either end closed with data in flight; ${count} short connections`;
};

const resets: Trial = async (open, milliseconds) => {
  const count = await during(milliseconds, async () => {
    const aborted = await echoing(open);
    await echo(aborted, [100]);
    aborted.write(Buffer.alloc(BLOCK));
    aborted.resetAndDestroy();

    const victim = open();
    victim.write(encodeRequest(Service.Reset));
    const error = await buffer(victim).then(
      () => new Error('A reset arrived as an orderly end'),
      (failure) => failure,
    );
    if (error.code !== 'ECONNRESET') throw error;
    return 1;
  });
  await echo(await echoing(open), [100]);
  return `${count} by each end, and a new connection works`;
};

export const TRIALS: Record<string, Trial> = {
  'message sizes': messageSizes,
  streams,
  'many at once': manyAtOnce,
  resizes,
  'zero copy': zeroCopy,
  closes,
  resets,
};
