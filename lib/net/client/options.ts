import type { TcpSocketConnectOpts } from 'node:net';
import { checkSdpOptions, settingsFor } from '../../config/configure.js';
import type { NodeSocket } from '../../platform/node-internals.js';
import { stateOf } from '../../stream/socket-state.js';

/** Gives the socket its settings from connect()'s first argument, and returns the options in that. */
export function takeConnectOptions(socket: NodeSocket, first: unknown): Partial<TcpSocketConnectOpts> {
  // net.connect() passes its arguments on as an array.
  const options = Object(Array.isArray(first) ? first[0] : first);
  const sdp = checkSdpOptions(options.sdp);
  const state = stateOf(socket);
  state.settings = settingsFor(sdp || state.own ? { ...state.own, ...sdp } : undefined);
  return options;
}
