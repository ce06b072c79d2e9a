// Steps into node:net's connect at the last moment. Node has checked the arguments, looked up the name and picked an
// address, and calls its handle's connect(). That call starts an Attempt.
import { errno } from '../../platform/errors.js';
import {
  type ConnectMethod,
  type ConnectRequest,
  isPipeHandle,
  isTcpHandle,
  type NodeSocket,
  streamBeneath,
  type TcpHandle,
} from '../../platform/node-internals.js';
import { peekState } from '../../stream/socket-state.js';
import { watchForTls } from '../../stream/tls-above.js';
import { trackHandle } from '../handles.js';
import { Attempt, NO_PORT } from './attempt.js';

function connectBy(method: ConnectMethod) {
  return function (this: TcpHandle, request: ConnectRequest, address: string, port = NO_PORT): number {
    const { socket, join } = trackHandle(this);
    // The program has called connect() twice. An offer must not be made twice.
    if (join && !join.socket) return errno('EALREADY');
    if (join) return Object.getPrototypeOf(this)[method].call(this, request, address, port);
    return new Attempt(socket as NodeSocket, this, method, request, address, port).start();
  };
}

const connect = connectBy('connect');
const connect6 = connectBy('connect6');

/** For each handle that a client has: Node makes a new one for each address, and for each reconnect. */
export function interceptConnect(socket: NodeSocket): void {
  const handle = socket._handle;
  const settings = peekState(socket)?.settings;
  if (!handle || !settings) return;
  const tcp = streamBeneath(handle);
  if (!isTcpHandle(tcp) && !(settings.options.unixPaths && isPipeHandle(tcp))) return;
  trackHandle(tcp).socket = socket;
  tcp.connect = connect;
  tcp.connect6 = connect6;
  watchForTls(tcp);
}
