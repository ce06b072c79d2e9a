// sdp-net bench: iperf for SDP.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { isIPv6, connect as nodeConnect, type Socket } from 'node:net';
import { parseArgs } from 'node:util';
import { connect, devices, type Options } from '../net/api.js';
import {
  type Address,
  atMostOne,
  EXIT,
  parseAddress,
  parseListenAddress,
  parseNumber,
  parseSeconds,
  parseTransports,
  UsageError,
} from './arguments.js';
import { createBenchServer } from './bench-server.js';
import { usableAddresses } from './doctor/rdma.js';
import { byteSize, endpoint, print, printJson, table, tell, threeDigits } from './output.js';
import { describeListener, limit, listen } from './sockets.js';
import { type Connect, roundTrips, stream } from './workloads/client.js';
import { MAX_WRITE_SIZE } from './workloads/protocol.js';

const DEFAULT_PORT = 5301;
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
  const throughput = async (writeSize: number, time: number) => {
    const title = `${transport}: ${byteSize(writeSize)} writes`;
    const start = performance.now();
    let socket: Socket | undefined;
    progress(title, true);
    const redraw = setInterval(() => {
      progress(`${title}, ${gigabits((1000 * (socket?.bytesRead ?? 0)) / (performance.now() - start))}`);
    }, REDRAW_MS);
    const watched = (): Socket => {
      socket = open();
      return socket;
    };
    return stream(watched, { size: writeSize, milliseconds: time }).finally(() => clearInterval(redraw));
  };
  progress(`${transport}: warming up`);
  await stream(open, { size, milliseconds: Math.ceil(milliseconds / 5) });
  const bulk = await throughput(size, milliseconds);
  const small = await throughput(SMALL, milliseconds);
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
function impatient(socket: Socket): Socket {
  const message = 'The server fell silent. Is it `sdp-net bench --listen`?';
  return socket.setTimeout(SILENCE_MS, () =>
    socket.destroy(Object.assign(new Error(message), { code: 'ETIMEDOUT' })),
  );
}

export async function compare(address: Address, plan: Plan): Promise<[Result, Result]> {
  // With TCP ruled out, no figure in SDP's column can be TCP's.
  const probe = limit(connect({ ...address, sdp: { transports: plan.transports } }), SILENCE_MS);
  await once(probe, 'connect');
  const transport = probe.transport as 'shm' | 'rdma';
  const target = { host: probe.remoteAddress, port: address.port };
  probe.destroy();
  try {
    return [
      await measure(
        transport,
        () => impatient(connect({ ...target, sdp: { transports: [transport] } })),
        plan,
      ),
      await measure('tcp', () => impatient(nodeConnect(target)), plan),
    ];
  } finally {
    showProgress('');
  }
}

async function compareLocally(plan: Plan): Promise<[Result, Result]> {
  const onDevice = devices().flatMap(({ ports }) => ports.flatMap(usableAddresses));
  const host = (plan.transports[0] === 'rdma' && onDevice[0]) || '127.0.0.1';
  const server = fork(require.resolve('./bench-server.js'), [host]);
  try {
    const [port] = await Promise.race([once(server, 'message'), once(server, 'disconnect')]);
    if (!port) throw Object.assign(new Error("The benchmark's server did not start"), { code: 'ECHILD' });
    return await compare({ host, port }, plan);
  } finally {
    if (server.connected) server.disconnect();
  }
}

export function tabulate([sdp, tcp]: [Result, Result], size: number): string {
  const row = (
    title: string,
    pick: (result: Result) => number,
    format: (value: number) => string,
    sign = 1,
  ) => {
    const gain = (pick(sdp) / pick(tcp)) ** sign;
    const verdict = gain >= 1 ? `${gain.toFixed(1)}x faster` : `${(1 / gain).toFixed(1)}x slower`;
    return [title, format(pick(sdp)), format(pick(tcp)), verdict];
  };
  const microseconds = (value: number): string => `${threeDigits(value)} µs`;
  return table(
    [
      ['', sdp.transport, 'tcp', `${sdp.transport} is`],
      row(`${byteSize(size)} writes`, (each) => each.bytesPerSecond, gigabits),
      row(
        `${SMALL} B writes`,
        (each) => each.smallWritesPerSecond,
        (rate) => `${threeDigits(rate)}/s`,
      ),
      row('round trip, median', (each) => each.roundTripMicroseconds.median, microseconds, -1),
      row('round trip, 99th percentile', (each) => each.roundTripMicroseconds.p99, microseconds, -1),
    ],
    [1, 2, 3],
  );
}

export function withPort(text: string): string {
  if (isIPv6(text)) return endpoint(text, DEFAULT_PORT);
  return /(^|:)\d+$/.test(text) ? text : `${text}:${DEFAULT_PORT}`;
}

export function sdpTransports(list: string): Options['transports'] {
  const transports = parseTransports('--transports', list)?.filter((each) => each !== 'tcp') ?? [];
  if (transports.length === 0) throw new UsageError('--transports needs shm or rdma; TCP is always measured');
  return transports;
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      listen: { type: 'boolean', short: 'l' },
      transports: { type: 'string', short: 't', default: 'shm,rdma' },
      time: { type: 'string', default: '1' },
      size: { type: 'string', default: '65536' },
      json: { type: 'boolean' },
    },
  });
  const address = atMostOne(positionals);
  const plan: Plan = {
    transports: sdpTransports(values.transports),
    milliseconds: parseSeconds('--time', values.time),
    size: Math.floor(parseNumber('--size', values.size, 1, MAX_WRITE_SIZE)),
  };

  if (values.listen) {
    const server = createBenchServer(plan.transports);
    const port = await listen(server, parseListenAddress(withPort(address ?? '')));
    if (values.json) printJson({ port, transports: server.transports });
    else tell(`${describeListener(server)}. On the other host, run: sdp-net bench THIS_HOST:${port}`);
    return EXIT.ok;
  }
  const results = await (address ? compare(parseAddress(withPort(address)), plan) : compareLocally(plan));
  if (values.json) printJson({ writeSize: plan.size, seconds: plan.milliseconds / 1000, results });
  else print(tabulate(results, plan.size));
  return EXIT.ok;
}
