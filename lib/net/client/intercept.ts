// Steps into node:net's connect at the last moment. Node has checked the arguments, looked up the name and picked an
// address, and calls its TCP handle's connect(). That call starts an Attempt instead.
import { errno } from '../../platform/errors.js';
import {
  type ConnectRequest,
  type Handle,
  IS_STREAM_BASE,
  isPipeHandle,
  isTcpHandle,
  kOwner,
  type NodeSocket,
  streamBeneath,
  type TcpStream,
  unavailable,
} from '../../platform/node-internals.js';
import { successorOf } from '../../stream/forward.js';
import { SdpHandle } from '../../stream/handle.js';
import { peekState } from '../../stream/socket-state.js';
import { canMoveTls, followTls } from '../../stream/tls.js';
import { Attempt, type ConnectMethod, kConsumed, NO_PORT } from './attempt.js';

const kConnecting = Symbol('sdp-net connecting socket');

/** TLS and HTTP/2 may take up a socket that is still connecting. The only sign is that they ask its handle this. */
const NOTES_CONSUMER = {
  configurable: true,
  get(this: Handle): boolean {
    (this[kOwner] as NodeSocket)[kConsumed] = true;
    followTls();
    return true;
  },
};

function connectBy(method: ConnectMethod) {
  return function (this: TcpStream, request: ConnectRequest, address: string, port = NO_PORT): number {
    if (successorOf(this)) return errno('EISCONN');
    const socket = this[kConnecting] as NodeSocket;
    const isTied = this !== socket._handle && !canMoveTls(socket) && !unavailable;
    if (isTied) return Object.getPrototypeOf(this)[method].call(this, request, address, port);
    return new Attempt(socket, this, method, request, address, port).start();
  };
}

const connect = connectBy('connect');
const connect6 = connectBy('connect6');

/** For each handle that a client has: Node makes a new one for each address, and for each reconnect. */
export function interceptConnect(socket: NodeSocket): void {
  const handle = socket._handle;
  const settings = peekState(socket)?.settings;
  if (!handle || handle instanceof SdpHandle || !settings) return;
  Object.defineProperty(handle, IS_STREAM_BASE, NOTES_CONSUMER);
  const tcp = streamBeneath(handle);
  if (!isTcpHandle(tcp) && !(settings.options.unixPaths && isPipeHandle(tcp))) return;
  tcp[kConnecting] = socket;
  tcp.connect = connect;
  tcp.connect6 = connect6;
}
