// A socket or server belongs to the copy of sdp-net whose class made it, whichever copy is preloaded beneath.
// This matters for a copy that was imported before the preload, and for version 0.1.0. Others use the preloaded one.
import net from 'node:net';
import { firstReleaseSockets, isOtherPreloaded } from '../platform/copies.js';
import type { NodeServer, NodeSocket } from '../platform/node-internals.js';
import { overlay, snapshot } from './subclass.js';

/** Whether `object` has `member` from a class of another copy. */
function hasOthers(object: object, member: string, own: object): boolean {
  let holder = object;
  while (holder && !Object.hasOwn(holder, member)) holder = Object.getPrototypeOf(holder);
  return ![own, net.Socket.prototype, net.Server.prototype].includes(holder);
}

/** The preload's `members`, made to leave another copy's sockets to it. */
export function besideOtherSockets(members: object, base: NodeSocket, own: object): object {
  const ours = snapshot<NodeSocket>(members);
  // A TLS socket reports on the socket beneath it.
  const report = (socket: NodeSocket, name: string): unknown => {
    const beneath = socket._parent;
    return beneath && hasOthers(beneath, 'sdpInfo', own)
      ? Reflect.get(beneath, name)
      : Reflect.get(ours, name, socket);
  };
  overlay(members, {
    connect(...args: unknown[]) {
      return Reflect.apply((hasOthers(this, 'sdpInfo', own) ? base : ours).connect, this, args);
    },
    get transport() {
      return report(this, 'transport');
    },
    get fallbackReason() {
      return report(this, 'fallbackReason');
    },
    sdpInfo() {
      const beneath = this._parent && hasOthers(this._parent, 'sdpInfo', own) ? this._parent : undefined;
      return Reflect.get(beneath ?? ours, 'sdpInfo').call(beneath ?? this);
    },
  } satisfies object & ThisType<NodeSocket>);
  return members;
}

/** The same for servers. */
export function besideOtherServers(members: object, base: NodeServer, own: object): object {
  const ours = snapshot<NodeServer>(members);
  // Under any preload, 0.1.0 leaves the sockets that it accepts without its own members.
  const prototypes = new WeakMap<object, object | undefined>();
  overlay(members, {
    _listen2(...args: unknown[]) {
      if (hasOthers(this, 'transports', own)) prototypes.set(this, firstReleaseSockets(this));
      return Reflect.apply((prototypes.has(this) ? base : ours)._listen2, this, args);
    },
    emit(...args: unknown[]) {
      const prototype = args[0] === 'connection' && prototypes.get(this);
      if (prototype && Object.getPrototypeOf(Object(args[1])) === net.Socket.prototype)
        Object.setPrototypeOf(args[1], prototype);
      return Reflect.apply((prototypes.has(this) ? base : ours).emit, this, args);
    },
  } satisfies object & ThisType<NodeServer>);
  return members;
}

/** What a subclass builds on: Node's prototype, without `names` as another copy's preload may later make them. */
export function beneathOtherPreload<T>(prototype: object, names: (keyof T & string)[]): T {
  const before = snapshot<object>(prototype);
  const base = Object.create(prototype);
  for (const name of names) {
    Object.defineProperty(base, name, {
      get: () => Reflect.get(isOtherPreloaded() ? before : prototype, name),
    });
  }
  return base;
}
