// The two private names of Node's that the preload needs at once. node-internals.ts has the others.
import { EventEmitter } from 'node:events';

/** It is given the options of each emitter that is made. */
export const emitterClass = EventEmitter as unknown as {
  init(this: object, options?: { sdp?: unknown }): void;
};

export const isLoaded = (builtin: string): boolean =>
  (process as { moduleLoadList?: string[] }).moduleLoadList?.includes(`NativeModule ${builtin}`) ?? false;
