// The `sdp` option of a constructor. Under the preload the constructors are Node's own, which drop it.
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import type { Runtime } from '../net/preload.js';
import type { WithSdp } from '../net/types.js';
import { emitterClass, isLoaded } from '../platform/node-modules.js';

type Load = () => Runtime | undefined;
type Maker = (...args: unknown[]) => object | undefined;

/** Replaces a class or function that takes options first, and makes a server. */
function readOptionIn<Module extends object>(module: Module, name: keyof Module, load: Load): void {
  const make = (options: unknown, build: () => object): object => {
    const sdp = (options as WithSdp | undefined)?.sdp;
    return (sdp === undefined ? undefined : load()?.makeServer(sdp, build)) ?? build();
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
function readOptionInSockets(load: Load): void {
  const { init } = emitterClass;
  emitterClass.init = function (options) {
    if (options?.sdp !== undefined && this instanceof net.Socket) load()?.giveOption(this, options.sdp);
    // A TLSSocket comes here before it sets up its engine.
    if ('encrypted' in this && this instanceof net.Socket) load()?.onTlsSocket();
    init.call(this, options);
  };
}

/** The servers of tls and https pass all their options to net.Server. */
export function readOptionInNodeConstructors(load: Load): void {
  readOptionInSockets(load);
  for (const module of [net, require('node:http')]) {
    readOptionIn(module, 'Server', load);
    readOptionIn(module, 'createServer', load);
  }
  // Its server extends the net.Server that it found when it loaded.
  if (isLoaded('http2')) readOptionIn(require('node:http2'), 'createServer', load);
  syncBuiltinESMExports();
}
