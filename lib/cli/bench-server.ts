// The far end of `bench` and of `doctor --verify`. Run as a program, it serves for the parent that forked it.
import { isIPv6 } from 'node:net';
import { createServer, type Options } from '../net/api.js';
import { type Address, EXIT, parseAddress } from './arguments.js';
import { endpoint, printJson, tell } from './output.js';
import { describeListener, listen } from './sockets.js';
import { serveWorkloads } from './workloads/server.js';

const DEFAULT_PORT = 5301;

/** As parseAddress(), but the port may be left out too. */
export function parseBenchAddress(text: string, otherwise?: string): Address {
  if (isIPv6(text)) return parseAddress(endpoint(text, DEFAULT_PORT));
  return parseAddress(/(^|:)\d+$/.test(text) ? text : `${text}:${DEFAULT_PORT}`, otherwise);
}

/** TCP is always allowed, since it is what SDP is compared with. */
function createBenchServer(transports: Options['transports'], description?: string[]) {
  const options = { noDelay: true, sdp: { transports: [...transports, 'tcp' as const] } };
  return createServer(options, (socket) => serveWorkloads(socket, undefined, description));
}

/** The `--listen` of `command`. */
export async function serveBench(
  command: string,
  address = '',
  { transports, json }: { transports: Options['transports']; json?: boolean },
  description?: string[],
): Promise<number> {
  const server = createBenchServer(transports, description);
  const port = await listen(server, parseBenchAddress(address, ''));
  if (json) printJson({ port, transports: server.transports });
  else tell(`${describeListener(server)}. On the other host, run: sdp-net ${command} THIS_HOST:${port}`);
  return EXIT.ok;
}

if (require.main === module) {
  process.on('disconnect', () => process.exit());
  const address = { host: process.argv[2] as string, port: 0 };
  listen(createBenchServer(['shm', 'rdma']), address).then((port) => process.send?.(port));
}
