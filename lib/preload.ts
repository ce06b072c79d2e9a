// Puts on node:net's own classes what the plain import puts on subclasses.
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

followTls(true);
overlay(net.Socket.prototype, socketOverlay(snapshot<NodeSocket>(net.Socket.prototype)));
overlay(net.Server.prototype, serverOverlay(snapshot<NodeServer>(net.Server.prototype)));
