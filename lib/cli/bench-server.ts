// The far end of sdp-net bench. Run as a program, it serves on loopback for the parent that forked it.
import { createServer, type Options, type SdpServer } from '../net/api.js';
import { listen } from './sockets.js';
import { serveWorkloads } from './workloads/server.js';

/** TCP is always allowed, since it is what SDP is compared with. */
export function createBenchServer(transports: Options['transports'], description?: string[]): SdpServer {
  const options = { noDelay: true, sdp: { transports: [...transports, 'tcp' as const] } };
  return createServer(options, (socket) => serveWorkloads(socket, undefined, description));
}

if (require.main === module) {
  process.on('disconnect', () => process.exit());
  listen(createBenchServer(['shm', 'rdma']), { host: process.argv[2] as string, port: 0 }).then((port) =>
    process.send?.(port),
  );
}
