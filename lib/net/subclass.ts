// Subclasses that can stand wherever node:net's own classes do.

/** Like those, it works without `new` and under util.inherits, and every instance of `Base` counts as one of its own. */
export function subclass<Class, Instance, Argument>(
  Base: abstract new (...args: never[]) => object,
  initialize: (instance: Instance, first: Argument) => void,
): Class {
  function Derived(this: unknown, ...args: unknown[]): unknown {
    if (!Object.prototype.isPrototypeOf.call(Base.prototype, this as object))
      return Reflect.construct(Derived, args);
    Reflect.apply(Base, this, args);
    initialize(this as Instance, args[0] as Argument);
    return this;
  }
  Object.setPrototypeOf(Derived, Base);
  Object.setPrototypeOf(Derived.prototype, Base.prototype);
  Object.defineProperty(Derived, 'name', { value: Base.name });
  Object.defineProperty(Derived, Symbol.hasInstance, {
    value(this: object, value: unknown): boolean {
      return Function.prototype[Symbol.hasInstance].call(this === Derived ? Base : this, value);
    },
  });
  return Derived as Class;
}

const assigning = (name: PropertyKey) =>
  function (this: object, value: unknown): void {
    Reflect.defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
  };

/**
 * Puts `members` on `prototype`. A program may use the name of a new one for itself, as if it were not there: no loop
 * over keys finds it, and assigning to it makes an ordinary property.
 */
export function overlay(prototype: object, members: object): void {
  for (const name of Reflect.ownKeys(members)) {
    const member = Object.getOwnPropertyDescriptor(members, name) as PropertyDescriptor;
    if (member.get) member.set = assigning(name);
    member.enumerable = isEnumerableIn(prototype, name);
    Object.defineProperty(prototype, name, member);
  }
}

function isEnumerableIn(object: object | null, name: PropertyKey): boolean {
  if (!object) return false;
  return (
    Object.getOwnPropertyDescriptor(object, name)?.enumerable ??
    isEnumerableIn(Object.getPrototypeOf(object), name)
  );
}

/** The members of `prototype` as they are now. */
export function snapshot<T>(prototype: object): T {
  return Object.create(Object.getPrototypeOf(prototype), Object.getOwnPropertyDescriptors(prototype));
}
