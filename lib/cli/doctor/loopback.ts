// Real connections from this machine to itself.
import { createServer, type SdpOptions } from '../../net/api.js';
import { byteSize } from '../output.js';
import { listen, type Open, withConnections } from '../sockets.js';
import { serveWorkloads } from '../workloads/server.js';
import { type Check, checkOf } from './check.js';
import { echoAndEnd } from './trials.js';

// Enough to use up the first credits and grow the buffers.
const BYTES = 256 * 1024;

/** An address of this host, and the options of both ends, which allow one transport. */
export interface Loopback {
  host: string;
  sdp: SdpOptions & { transports: ['shm' | 'rdma' | 'tcp'] };
}

export async function withOwnServer<Result>(
  { host, sdp }: Loopback,
  timeout: number,
  use: (open: Open) => Promise<Result>,
): Promise<Result> {
  const server = createServer({ sdp }, (socket) => serveWorkloads(socket.unref()));
  const port = await listen(server, { host, port: 0 });
  return withConnections({ host, port, sdp }, timeout, use).finally(() => server.close());
}

export function checkTransport(loopback: Loopback, timeout: number): Promise<Check> {
  const { host, sdp } = loopback;
  const detail = `sent ${byteSize(BYTES)} to ${host} and back${sdp.directDial ? ', with directDial' : ''}`;
  const sending = withOwnServer(loopback, timeout, (open) => echoAndEnd(open, BYTES));
  return checkOf(
    sdp.transports[0],
    sending.then(() => detail),
  );
}
