// What copies of sdp-net in one thread know of each other. Version 0.1.0 only sets kPreloaded to `true`.
import { createRequire } from 'node:module';
import { Socket } from 'node:net';
import { basename, dirname, join } from 'node:path';

const kPreloaded = Symbol.for('sdp-net.registered');

type Preloaded = true | { api(): object };

let claim: Preloaded | undefined;
const preloaded = (): Preloaded | undefined => Reflect.get(Socket, kPreloaded);

/** False if a copy is preloaded already. */
export function claimPreload(api: () => object): boolean {
  if (preloaded()) return false;
  claim = { api };
  Object.defineProperty(Socket, kPreloaded, { value: claim });
  return true;
}

export const isOtherPreloaded = (): boolean => preloaded() !== claim;

interface Classes {
  Socket: { prototype: object };
  Server: { prototype: object };
}

/** The exports of each copy of 0.1.0 that has loaded `entry`. It is known by the names of its files. */
function firstReleases(entry: string): Classes[] {
  const { cache } = createRequire(process.execPath);
  const beside = (file: string, name: string) => cache[join(dirname(file), name)];
  return Object.keys(cache)
    .filter(
      (file) =>
        basename(file) === entry && beside(file, 'socket-state.js') && beside(file, 'node-internals.js'),
    )
    .map((file) => cache[file]?.require('./api.js'));
}

export function preloadedApi(): object | undefined {
  const copy = preloaded();
  return copy === true ? firstReleases('preload.js')[0] : copy?.api();
}

/** The prototype for the sockets of `server`, if 0.1.0 made that. */
export function firstReleaseSockets(server: object): object | undefined {
  const madeIt = ({ Server }: Classes) => Object.prototype.isPrototypeOf.call(Server.prototype, server);
  return firstReleases('api.js').find(madeIt)?.Socket.prototype;
}
