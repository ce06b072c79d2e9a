// Puts on node:net's own classes what the plain import puts on subclasses.
import net from 'node:net';
import type { NodeServer, NodeSocket } from '../platform/node-internals.js';
import { unavailable } from '../platform/node-support.js';
import { watchForMovedSockets } from './arrivals.js';
import { readOptionInNodeConstructors } from './constructors.js';
import { serverOverlay } from './server.js';
import { socketOverlay } from './socket.js';
import { overlay, snapshot } from './subclass.js';

readOptionInNodeConstructors();
overlay(net.Socket.prototype, socketOverlay(snapshot<NodeSocket>(net.Socket.prototype)));
overlay(net.Server.prototype, serverOverlay(snapshot<NodeServer>(net.Server.prototype)));
if (!unavailable) watchForMovedSockets();
