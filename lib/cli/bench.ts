// sdp-net bench: iperf for SDP.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { connect as nodeConnect } from 'node:net';
import { connect, devices, type Options, type Socket } from '../net/api.js';
import { codedError } from '../platform/errors.js';
import {
  type Address,
  atMostOne,
  EXIT,
  parseCommand,
  parseNumber,
  parseSeconds,
  parseTransports,
  UsageError,
} from './arguments.js';
import { parseBenchAddress, serveBench } from './bench-server.js';
import { activeAdapters } from './doctor/rdma.js';
import { byteSize, print, printJson, table, threeDigits } from './output.js';
import { type Connect, roundTrips, stream } from './workloads/client.js';
import { MAX_WRITE_SIZE } from './workloads/protocol.js';

const SMALL = 64;
const SILENCE_MS = 10_000;
const REDRAW_MS = 200;

interface Plan {
  transports: Options['transports'];
  milliseconds: number;
  size: number;
  /** Shows no progress. */
  quiet?: boolean;
}

export interface Result {
  transport: string;
  bytesPerSecond: number;
  smallWritesPerSecond: number;
  roundTripMicroseconds: { median: number; p99: number };
}

const gigabits = (bytesPerSecond: number): string => `${threeDigits((8 * bytesPerSecond) / 1e9)} Gb/s`;

/** One line that is drawn over on a terminal. A log gets a line for each step. */
function showProgress(text: string, step = false): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
  else if (step) process.stderr.write(`${text}\n`);
}

async function measure(
  transport: string,
  open: Connect,
  { milliseconds, size, quiet }: Plan,
): Promise<Result> {
  const progress = quiet ? () => {} : showProgress;
  const throughput = (writeSize: number) => {
    const title = `${transport}: ${byteSize(writeSize)} writes`;
    progress(title, true);
    const start = performance.now();
    const socket = open();
    const rate = () => gigabits((1000 * socket.bytesRead) / (performance.now() - start));
    const redraw = setInterval(() => progress(`${title}, ${rate()}`), REDRAW_MS);
    return stream(() => socket, { size: writeSize, milliseconds }).finally(() => clearInterval(redraw));
  };
  progress(`${transport}: warming up`);
  await stream(open, { size, milliseconds: Math.ceil(milliseconds / 5) });
  const bulk = await throughput(size);
  const small = await throughput(SMALL);
  progress(`${transport}: ${SMALL} B round trips`, true);
  const { median, p99 } = await roundTrips(open, { size: SMALL, milliseconds });
  return {
    transport,
    bytesPerSecond: bulk.bytes / bulk.seconds,
    smallWritesPerSecond: small.count / small.seconds,
    roundTripMicroseconds: { median, p99 },
  };
}

/** Any other server would leave the measurement waiting for ever. */
function failOnSilence(socket: Socket): Socket {
  const message = 'The server fell silent. Is it `sdp-net bench --listen`?';
  return socket.setTimeout(SILENCE_MS, () => socket.destroy(codedError('ETIMEDOUT', message)));
}

export async function measureBoth(address: Address, plan: Plan): Promise<[Result, Result]> {
  // With TCP ruled out, no figure in SDP's column can be TCP's.
  const probe = failOnSilence(connect({ ...address, sdp: { transports: plan.transports } }));
  await once(probe, 'connect');
  const transport = probe.transport as 'shm' | 'rdma';
  const target = { host: probe.remoteAddress, port: address.port };
  probe.destroy();
  const openSdp = () => failOnSilence(connect({ ...target, sdp: { transports: [transport] } }));
  const openTcp = () => failOnSilence(nodeConnect(target));
  try {
    return [await measure(transport, openSdp, plan), await measure('tcp', openTcp, plan)];
  } finally {
    showProgress('');
  }
}

async function measureLocally(plan: Plan): Promise<[Result, Result]> {
  const host = (plan.transports[0] === 'rdma' && activeAdapters(devices())[0]?.host) || '127.0.0.1';
  const server = fork(require.resolve('./bench-server.js'), [host]);
  try {
    const [port] = await Promise.race([once(server, 'message'), once(server, 'disconnect')]);
    if (!port) throw codedError('ECHILD', "The benchmark's server did not start");
    return await measureBoth({ host, port }, plan);
  } finally {
    if (server.connected) server.disconnect();
  }
}

export function tabulate(results: [Result, Result], size: number): string {
  const name = results[0].transport;
  const perSecond = (rate: number): string => `${threeDigits(rate)}/s`;
  const microseconds = (time: number): string => `${threeDigits(time)} µs`;
  const cells = (format: (value: number) => string, pick: (result: Result) => number): string[] => {
    const [sdp, tcp] = results.map(pick) as [number, number];
    const gain = format === microseconds ? tcp / sdp : sdp / tcp;
    return [
      format(sdp),
      format(tcp),
      gain >= 1 ? `${gain.toFixed(1)}x faster` : `${(1 / gain).toFixed(1)}x slower`,
    ];
  };
  const rows = [
    ['', name, 'tcp', `${name} is`],
    [`${byteSize(size)} writes`, ...cells(gigabits, (each) => each.bytesPerSecond)],
    [`${SMALL} B writes`, ...cells(perSecond, (each) => each.smallWritesPerSecond)],
    ['round trip, median', ...cells(microseconds, (each) => each.roundTripMicroseconds.median)],
    ['round trip, 99th percentile', ...cells(microseconds, (each) => each.roundTripMicroseconds.p99)],
  ];
  return table(rows, [1, 2, 3]);
}

export function sdpTransports(list: string): Options['transports'] {
  const transports = parseTransports('--transports', list)?.filter((each) => each !== 'tcp') ?? [];
  if (transports.length === 0) throw new UsageError('--transports needs shm or rdma; TCP is always measured');
  return transports;
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseCommand(args, ['listen', 'transports', 'time', 'size', 'json']);
  const address = atMostOne(positionals);
  const plan: Plan = {
    transports: sdpTransports(values.transports ?? 'shm,rdma'),
    milliseconds: parseSeconds('--time', values.time ?? '1'),
    size: Math.floor(parseNumber('--size', values.size ?? '65536', 1, MAX_WRITE_SIZE)),
  };
  if (values.listen) return serveBench('bench', address, { ...plan, json: values.json });
  const results = await (address ? measureBoth(parseBenchAddress(address), plan) : measureLocally(plan));
  if (values.json) printJson({ writeSize: plan.size, seconds: plan.milliseconds / 1000, results });
  else print(tabulate(results, plan.size));
  return EXIT.ok;
}
