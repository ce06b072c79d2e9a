// SDP beside a socket that this server has not bound for itself alone: a cluster's, one with reusePort, an inherited
// one, or a Unix socket. The listeners that share it find each other natively.
import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { absolutePath } from '../../config/unix-path.js';
import type { Endpoint } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import {
  channelDescriptor,
  LISTEN_IPV6_ONLY,
  type ListenArguments,
  type TcpHandle,
} from '../../platform/node-internals.js';
import { os } from '../../platform/os-calls.js';
import { reason } from '../../platform/reasons.js';
import { type Bound, boundWith, sdpBacklog } from './bind.js';
import { Listeners } from './listeners.js';

/** Under a cluster's round robin, the primary keeps the socket, and a worker's handle is a plain object. */
const isRoundRobin = (handle: TcpHandle): boolean => handle.fd === undefined;

function sharing(handle: TcpHandle, settings: Settings, [, , , backlog]: ListenArguments) {
  const roundRobin = isRoundRobin(handle);
  const credential = roundRobin ? channelDescriptor : () => handle.fd;
  return { settings, backlog: sdpBacklog(backlog), roundRobin, credential };
}

export function sharePort(settings: Settings, tcp: TcpHandle, args: ListenArguments): Bound {
  const [named, port, , backlog, , flags = 0] = args;
  const endpoint = { address: named ?? '::' } as Endpoint;
  const status = tcp.listen(backlog || 511) || tcp.getsockname(endpoint);
  const { address } = endpoint;
  if (status !== 0) return { address, status, tcp };

  // Rules see the port that was asked for, even 0, as they do for a port that is not shared.
  const isAsked = typeof port === 'number' && port >= 0;
  const transports = transportsFor(
    settings,
    'server',
    address,
    isAsked ? port : endpoint.port,
    isAsked && !named,
  );
  const acceptsTcp = transports.includes('tcp');
  if (transports[0] === 'tcp') return { address, status, tcp, acceptsTcp };

  const socket = isRoundRobin(tcp) ? undefined : os.describeListener(tcp.fd);
  if (socket?.isTiedToDevice) {
    return {
      address,
      status: acceptsTcp ? 0 : errno('ENOTSUP'),
      tcp,
      acceptsTcp,
      reason: reason('SDP_SHARED_PORT'),
    };
  }
  const ipv6Only = socket?.ipv6Only ?? (flags & LISTEN_IPV6_ONLY) !== 0;
  const listeners = new Listeners(tcp, {
    ...endpoint,
    ...sharing(tcp, settings, args),
    ipv6Only,
    shared: true,
  });
  // A clash is with a listener that is starting or dying, and is over in a moment.
  listeners.open(transports);
  const { whyNone } = listeners;
  if (whyNone && !acceptsTcp && whyNone.status !== errno('EADDRINUSE')) return { address, tcp, ...whyNone };
  return boundWith(listeners, tcp, address, acceptsTcp);
}

/** For a handle that already listens on a Unix path. `shared` unless this server made it. */
export function listenBesidePath(
  settings: Settings,
  pipe: TcpHandle,
  args: ListenArguments,
  shared: boolean,
): Bound | undefined {
  const address = absolutePath(settings, args[0] ?? os.describeListener(pipe.fd).path);
  if (!address) return undefined;
  const listeners = new Listeners(pipe, {
    address,
    port: 0,
    ...sharing(pipe, settings, args),
    ipv6Only: false,
    shared,
  });
  listeners.open(['shm']);
  return { address, status: 0, listeners };
}
