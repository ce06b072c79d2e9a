// Takes one port number on every allowed transport.
import { type Endpoint, native } from '../binding.js';
import { errno } from '../errors.js';
import {
  createServerHandle,
  LISTEN_IPV6_ONLY,
  type ListenArguments,
  type TcpHandle,
} from '../node-internals.js';
import { transportsFor } from '../options/choice.js';
import type { Settings } from '../options/configure.js';
import { type FallbackReason, reason } from '../reasons.js';
import { Listeners } from './listeners.js';

// Port 0 is tried again while the port that TCP picks is taken on RDMA.
const MAX_PORTS_TRIED = 16;

export interface Bound {
  /** What Node would have bound, for its messages. */
  address: string;
  /** 0, or the errno with which listening fails. */
  status: number;
  tcp?: TcpHandle;
  listeners?: Listeners;
  acceptsTcp?: boolean;
  /** For the error, or else for the sockets that come over TCP. */
  reason?: FallbackReason | undefined;
}

function bindTcp([given, port, addressType, , , flags]: ListenArguments): [string, TcpHandle | number] {
  if (given) return [given, createServerHandle(given, port, addressType, undefined, flags)];
  const dualStack = createServerHandle('::', port, 6, undefined, flags);
  if (typeof dualStack !== 'number') return ['::', dualStack];
  return ['0.0.0.0', createServerHandle('0.0.0.0', port, 4, undefined, flags)];
}

function bindOnce(settings: Settings, args: ListenArguments): Bound {
  const [, port, , wanted = 0, , flags = 0] = args;
  const [address, tcp] = bindTcp(args);
  if (typeof tcp === 'number') return { address, status: tcp };

  const transports = transportsFor(settings, 'server', address, port);
  const acceptsTcp = transports.includes('tcp');
  const endpoint = {} as Endpoint;
  // libuv keeps a failed bind's EADDRINUSE until the handle is next used.
  let status = tcp.getsockname(endpoint);
  if (status === 0 && acceptsTcp) status = tcp.listen(wanted || 511);
  if (status === 0 && !acceptsTcp) native.reservePort(tcp.fd);
  if (status !== 0 || transports[0] === 'tcp') return { address, status, tcp, acceptsTcp };

  const { maxBacklog } = native.getLimits();
  const backlog = wanted >= 1 && wanted <= maxBacklog ? Math.floor(wanted) : maxBacklog;
  const listeners = new Listeners(tcp, {
    ...endpoint,
    ipv6Only: (flags & LISTEN_IPV6_ONLY) !== 0,
    backlog,
    settings,
  });
  listeners.followTcpHandle();
  if (!listeners.open(transports)) return { address, status: errno('EADDRINUSE'), tcp, listeners };
  const { whyNone } = listeners;
  if (whyNone && !acceptsTcp) return { address, tcp, ...whyNone };
  return {
    address,
    status,
    tcp,
    listeners,
    acceptsTcp,
    get reason() {
      return listeners.whyNone?.reason ?? reason('SDP_CLIENT_USED_TCP');
    },
  };
}

export function bind(settings: Settings, args: ListenArguments): Bound {
  for (let tried = 1; ; tried++) {
    const bound = bindOnce(settings, args);
    const clashed = bound.status !== 0 && bound.listeners;
    if (!clashed || args[1] !== 0 || tried === MAX_PORTS_TRIED) return bound;
    bound.tcp?.close();
  }
}
