// A server that takes only direct dials does not listen on TCP. iWARP needs that, since it shares TCP's ports.
import { transportsFor } from '../../config/choice.js';
import type { Settings } from '../../config/settings.js';
import { native } from '../../platform/binding.js';
import {
  createServerHandle,
  type ListenArguments,
  type NodeServer,
  type TcpHandle,
} from '../../platform/node-internals.js';
import { unavailable } from '../../platform/node-support.js';
import { clearTimeout, setTimeout } from '../../platform/timers.js';

const AN_HOUR_MS = 3_600_000;

/** As Node does. */
function bind([given, port, addressType, , , flags]: ListenArguments): TcpHandle | number {
  if (given) return createServerHandle(given, port, addressType, undefined, flags);
  const dualStack = createServerHandle('::', port, 6, undefined, flags);
  return typeof dualStack === 'number' ? createServerHandle('0.0.0.0', port, 4, undefined, flags) : dualStack;
}

/** A handle that does not listen would let the process exit. */
function keepLoopAlive(handle: TcpHandle): void {
  const timer: NodeJS.Timeout = setTimeout(() => timer.refresh(), AN_HOUR_MS);
  const { close } = handle;
  handle.ref = () => void timer.ref();
  handle.unref = () => void timer.unref();
  handle.close = (callback) => {
    clearTimeout(timer);
    close.call(handle, callback);
  };
}

/** Gives such a server a handle that only holds its port. Node reports any failure, when it binds in its turn. */
export function bindForDirectDials(server: NodeServer, settings: Settings, args: ListenArguments): void {
  const [named, port] = args;
  const transports = transportsFor(settings, 'server', named ?? '::', port, !named);
  if (unavailable || transports.some((transport) => transport !== 'rdma')) return;
  const handle = bind(args);
  if (typeof handle === 'number') return;
  // libuv keeps a failed bind's EADDRINUSE until the handle is next used.
  if (handle.getsockname({}) !== 0) {
    handle.close();
    return;
  }
  native.reservePort(handle.fd);
  handle.listen = () => 0;
  keepLoopAlive(handle);
  server._handle = handle;
}
