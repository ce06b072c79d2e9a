// What the preload leads to: for node:net's own classes, the members that the plain import puts on subclasses.
import type { ChildProcess } from 'node:child_process';
import type net from 'node:net';
import { checkSdpOptions } from '../config/configure.js';
import type { NodeServer, NodeSocket } from '../platform/node-internals.js';
import { stateOf } from '../stream/socket-state.js';
import { serverOptions } from './server/options.js';

export interface Runtime {
  api: object;
  /** `base` has the methods that the members stand in front of. */
  socketOverlay(base: NodeSocket): object;
  serverOverlay(base: NodeServer): object;
  /** For a child that was made before this was loaded. */
  watchChild(child: ChildProcess): void;
  onTlsSocket(): void;
  giveOption(socket: net.Socket, sdp: unknown): void;
  makeServer(sdp: unknown, build: () => object): object;
}

export const optionTakers: Pick<Runtime, 'giveOption' | 'makeServer'> = {
  giveOption(socket, sdp) {
    stateOf(socket as NodeSocket).own = checkSdpOptions(sdp);
  },

  makeServer(sdp, build) {
    const own = checkSdpOptions(sdp);
    const server = build();
    serverOptions.set(server, own);
    return server;
  },
};
