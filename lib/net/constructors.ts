// The `sdp` option of a constructor. Under the preload the constructors are Node's own, which drop it.
import http from 'node:http';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import { checkSdpOptions } from '../config/configure.js';
import { emitterClass, isLoaded, type NodeSocket } from '../platform/node-internals.js';
import { stateOf } from '../stream/socket-state.js';
import { followTls, stopWatchingForTls } from '../stream/tls-above.js';
import { serverOptions } from './server/options.js';
import type { WithSdp } from './types.js';

type Maker = (...args: unknown[]) => object | undefined;

/** Replaces a class or function that takes options first, and makes a server. */
function readOptionIn<Module extends object>(module: Module, name: keyof Module): void {
  const make = (options: unknown, build: () => object): object => {
    const own = checkSdpOptions((options as WithSdp | undefined)?.sdp);
    const server = build();
    if (own) serverOptions.set(server, own);
    return server;
  };
  const original = module[name] as Maker;
  const reading: Maker = new Proxy(original, {
    apply: (_, self, args) => make(args[0], () => Reflect.apply(original, self, args) ?? self),
    construct: (_, args, Class) =>
      make(args[0], () => Reflect.construct(original, args, Class === reading ? original : Class)),
  });
  if (name === 'Server') original.prototype.constructor = reading;
  Reflect.set(module, name, reading);
}

/** net.Socket is left the class that it was. Its options reach EventEmitter.init(), which node:domain also wraps. */
function readOptionInSockets(): void {
  stopWatchingForTls();
  const { init } = emitterClass;
  emitterClass.init = function (options) {
    if (options?.sdp !== undefined && this instanceof net.Socket) {
      stateOf(this as NodeSocket).own = checkSdpOptions(options.sdp);
    }
    // A TLSSocket comes here before it sets up its engine.
    if ('encrypted' in this && this instanceof net.Socket) followTls();
    init.call(this, options);
  };
}

/** The servers of tls and https pass all their options to net.Server. */
export function readOptionInNodeConstructors(): void {
  readOptionInSockets();
  for (const module of [net, http]) {
    readOptionIn(module, 'Server');
    readOptionIn(module, 'createServer');
  }
  // Its server extends the net.Server that it found when it loaded.
  if (isLoaded('http2')) readOptionIn(require('node:http2'), 'createServer');
  syncBuiltinESMExports();
}
