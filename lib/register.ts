// `node --import sdp-net/register app.js`: puts every socket and server of an unchanged program on SDP.
import net from 'node:net';
import type { NodeServer, NodeSocket } from './node-internals.js';
import { serverOverlay } from './server.js';
import { socketOverlay } from './socket.js';
import { overlay } from './subclass.js';
import { followTls } from './tls.js';

/** The members of `prototype` as they are now. */
function snapshot<T>(prototype: object): T {
  return Object.create(Object.getPrototypeOf(prototype), Object.getOwnPropertyDescriptors(prototype));
}

// NODE_OPTIONS and the command line may name different copies of the package. The first one serves.
const kRegistered = Symbol.for('sdp-net.registered');

if (!(kRegistered in net.Socket)) {
  Object.defineProperty(net.Socket, kRegistered, { value: true });
  followTls(true);
  overlay(net.Socket.prototype, socketOverlay(snapshot<NodeSocket>(net.Socket.prototype)));
  overlay(net.Server.prototype, serverOverlay(snapshot<NodeServer>(net.Server.prototype)));
}
