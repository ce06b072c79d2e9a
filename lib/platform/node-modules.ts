// The private names of Node's that the preload needs at once. node-internals.ts has the others.
import { EventEmitter } from 'node:events';
import net from 'node:net';

/** It is given the options of each emitter that is made. */
export const emitterClass = EventEmitter as unknown as {
  init(this: object, options?: { sdp?: unknown }): void;
};

export const isLoaded = (builtin: string): boolean =>
  (process as { moduleLoadList?: string[] }).moduleLoadList?.includes(`NativeModule ${builtin}`) ?? false;

export const findSymbol = (object: object, name: string): symbol | undefined =>
  Object.getOwnPropertySymbols(object).find((symbol) => symbol.description === name);

/** Only where a socket can be moved to another thread. It is called at the receiver. */
export const kDeserialize = findSymbol(net.Socket.prototype, 'messaging_deserialize_symbol');
