// Takes one port number on every allowed transport.

import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { type Endpoint, native } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import {
  createServerHandle,
  LISTEN_IPV6_ONLY,
  type ListenArguments,
  type TcpHandle,
} from '../../platform/node-internals.js';
import type { FallbackReason } from '../../platform/reasons.js';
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

export function bindTcp([given, port, addressType, , , flags]: ListenArguments): [
  string,
  TcpHandle | number,
] {
  if (given) return [given, createServerHandle(given, port, addressType, undefined, flags)];
  const dualStack = createServerHandle('::', port, 6, undefined, flags);
  if (typeof dualStack !== 'number') return ['::', dualStack];
  return ['0.0.0.0', createServerHandle('0.0.0.0', port, 4, undefined, flags)];
}

export function sdpBacklog(wanted = 0): number {
  const { maxBacklog } = native.getLimits();
  return wanted >= 1 && wanted <= maxBacklog ? Math.floor(wanted) : maxBacklog;
}

export function boundWith(listeners: Listeners, tcp: TcpHandle, address: string, acceptsTcp: boolean): Bound {
  return {
    address,
    status: 0,
    tcp,
    listeners,
    acceptsTcp,
    get reason() {
      return listeners.whyTcp;
    },
  };
}

function bindOnce(settings: Settings, args: ListenArguments): Bound {
  const [named, port, , wanted = 0, , flags = 0] = args;
  const [address, tcp] = bindTcp(args);
  if (typeof tcp === 'number') return { address, status: tcp };

  const transports = transportsFor(settings, 'server', address, port, !named);
  const acceptsTcp = transports.includes('tcp');
  const endpoint = {} as Endpoint;
  // libuv keeps a failed bind's EADDRINUSE until the handle is next used.
  let status = tcp.getsockname(endpoint);
  if (status === 0 && acceptsTcp) status = tcp.listen(wanted || 511);
  if (status === 0 && !acceptsTcp) native.reservePort(tcp.fd);
  if (status !== 0 || transports[0] === 'tcp') return { address, status, tcp, acceptsTcp };

  const listeners = new Listeners(tcp, {
    ...endpoint,
    ipv6Only: (flags & LISTEN_IPV6_ONLY) !== 0,
    backlog: sdpBacklog(wanted),
    settings,
    credential: () => tcp.fd,
  });
  listeners.open(transports);
  // Its clients would reach the other program, with no TCP to turn to.
  if (listeners.rdmaPortTaken && !acceptsTcp) {
    return { address, status: errno('EADDRINUSE'), tcp, listeners, reason: listeners.whyTcp };
  }
  const { whyNone } = listeners;
  if (whyNone && !acceptsTcp) return { address, tcp, ...whyNone };
  return boundWith(listeners, tcp, address, acceptsTcp);
}

export function bind(settings: Settings, args: ListenArguments): Bound {
  for (let tried = 1; ; tried++) {
    const bound = bindOnce(settings, args);
    const clashed = bound.listeners?.rdmaPortTaken;
    if (!clashed || args[1] !== 0 || tried === MAX_PORTS_TRIED) return bound;
    bound.tcp?.close();
  }
}
