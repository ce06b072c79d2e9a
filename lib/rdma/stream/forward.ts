// A socket changes its handle when SDP wins. Mocks and tracers may have kept the first, and go on using it.
import type { Handle } from '../node-internals.js';

const kSuccessor = Symbol('sdp-net successor');

type Members = Record<string, unknown>;
type Replaced = { [kSuccessor]: Members };

function forwardingMethod(name: string): PropertyDescriptor {
  function value(this: Replaced, ...args: unknown[]): unknown {
    const successor = this[kSuccessor];
    // What an SDP handle lacks are options that mean nothing to it.
    return name in successor ? Reflect.apply(successor[name] as () => unknown, successor, args) : 0;
  }
  return { value, writable: true, configurable: true };
}

function forwardingField(name: string): PropertyDescriptor {
  return {
    get(this: Replaced) {
      return this[kSuccessor][name];
    },
    set(this: Replaced, value) {
      this[kSuccessor][name] = value;
    },
    configurable: true,
  };
}

function makeForwarder(base: object): object {
  const members: PropertyDescriptorMap = { reading: forwardingField('reading') };
  for (let level = base; level !== Object.prototype; level = Object.getPrototypeOf(level)) {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(level))) {
      if (name === 'constructor') continue;
      members[name] = typeof value === 'function' ? forwardingMethod(name) : forwardingField(name);
    }
  }
  return Object.create(base, members);
}

const forwarders = new WeakMap<object, object>();

/** From now on, whatever is asked of `old` is asked of `successor`. */
export function forward(old: Handle, successor: Handle): void {
  const base = Object.getPrototypeOf(old);
  if (!forwarders.has(base)) forwarders.set(base, makeForwarder(base));
  old[kSuccessor] = successor;
  if (Object.hasOwn(old, 'reading')) Reflect.deleteProperty(old, 'reading');
  Object.setPrototypeOf(old, forwarders.get(base) as object);
}

export const successorOf = (handle: object): Handle | undefined =>
  (handle as Handle)[kSuccessor] as Handle | undefined;
