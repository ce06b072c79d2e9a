// Takes the same port number on RDMA as on TCP.
import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { type Endpoint, native } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import type { NodeServer } from '../../platform/node-internals.js';
import { os } from '../../platform/os-calls.js';
import { explainNextError, reason } from '../../platform/reasons.js';
import {
  channelDescriptor,
  createServerHandle,
  LISTEN_IPV6_ONLY,
  type ListenArguments,
  type TcpHandle,
} from '../node-internals.js';
import { RdmaListener } from './listener.js';

// Port 0 is tried again while the port that TCP picks is taken on RDMA.
const MAX_PORTS_TRIED = 16;

function bindTcp([given, port, addressType, , , flags]: ListenArguments): [string, TcpHandle | number] {
  if (given) return [given, createServerHandle(given, port, addressType, undefined, flags)];
  const dualStack = createServerHandle('::', port, 6, undefined, flags);
  if (typeof dualStack !== 'number') return ['::', dualStack];
  return ['0.0.0.0', createServerHandle('0.0.0.0', port, 4, undefined, flags)];
}

function sdpBacklog(wanted = 0): number {
  const { maxBacklog } = native.getLimits();
  return wanted >= 1 && wanted <= maxBacklog ? Math.floor(wanted) : maxBacklog;
}

/** Opens the RDMA listener for a handle that is bound already, or is a cluster worker's stand-in for its primary's. */
export function listenBeside(
  tcp: TcpHandle,
  settings: Settings,
  place: { transports: readonly string[]; args: ListenArguments; isShared: boolean },
): RdmaListener {
  const [named, , , backlog, , flags = 0] = place.args;
  const endpoint = { address: named ?? '::' } as Endpoint;
  tcp.getsockname(endpoint);
  const roundRobin = tcp.fd === undefined;
  const socket = roundRobin || !place.isShared ? undefined : os.describeListener(tcp.fd);
  return new RdmaListener(tcp, {
    ...endpoint,
    ipv6Only: socket?.ipv6Only ?? (flags & LISTEN_IPV6_ONLY) !== 0,
    isTiedToDevice: socket?.isTiedToDevice,
    backlog: sdpBacklog(backlog),
    settings,
    mayUseTcp: place.transports.includes('tcp'),
    credential: roundRobin ? channelDescriptor : () => tcp.fd,
    shared: place.isShared,
    roundRobin,
  });
}

/**
 * For a server that binds a port for itself alone. Gives it a handle whose port is free on RDMA too, or one whose
 * listen() says why not.
 */
export function bind(
  server: NodeServer,
  settings: Settings,
  args: ListenArguments,
): RdmaListener | undefined {
  const [named, port, , backlog] = args;
  for (let tried = 1; ; tried++) {
    const [address, tcp] = bindTcp(args);
    if (typeof tcp === 'number') return undefined;
    const transports = transportsFor(settings, 'server', address, port, !named);
    // libuv keeps a failed bind's EADDRINUSE until the handle is next used.
    let status = tcp.getsockname({});
    if (status === 0 && transports.every((transport) => transport === 'rdma')) native.reservePort(tcp.fd);
    else status ||= tcp.listen(backlog || 511);
    const wanted = status === 0 && transports.includes('rdma');
    const listener = wanted ? listenBeside(tcp, settings, { transports, args, isShared: false }) : undefined;
    if (listener?.isPortTaken && port === 0 && tried < MAX_PORTS_TRIED) {
      tcp.close();
      continue;
    }
    // Its clients would reach the other program, with no TCP to turn to.
    if (listener?.isPortTaken && !transports.includes('tcp')) {
      status = errno('EADDRINUSE');
      explainNextError(server, reason('SDP_RDMA_PORT_TAKEN'));
    }
    tcp.listen = () => status;
    if (!named) args.splice(0, 3, address, port, address === '::' ? 6 : 4);
    server._handle = tcp;
    return listener;
  }
}
