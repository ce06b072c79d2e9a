// Puts on node:net's own classes what the plain import puts on subclasses.
import net from 'node:net';
import type { NodeServer, NodeSocket } from '../platform/node-internals.js';
import { readOptionInNodeConstructors } from './constructors.js';
import { besideOtherServers, besideOtherSockets } from './other-copies.js';
import { Server, serverOverlay } from './server.js';
import { Socket, socketOverlay } from './socket.js';
import { overlay, snapshot } from './subclass.js';

// Only a relative path needs it.
if (/(^|[ ="])(sdp-net|\.)[^ ]*register/.test(process.env.NODE_OPTIONS ?? '')) {
  (require('../config/node-options.js') as typeof import('../config/node-options.js')).pinPreload();
}
readOptionInNodeConstructors();
const socketBase = snapshot<NodeSocket>(net.Socket.prototype);
const serverBase = snapshot<NodeServer>(net.Server.prototype);
overlay(net.Socket.prototype, besideOtherSockets(socketOverlay(socketBase), socketBase, Socket.prototype));
overlay(net.Server.prototype, besideOtherServers(serverOverlay(serverBase), serverBase, Server.prototype));
