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

export function overlay(prototype: object, members: object): void {
  Object.defineProperties(prototype, Object.getOwnPropertyDescriptors(members));
}

/** The members of `prototype` as they are now. */
export function snapshot<T>(prototype: object): T {
  return Object.create(Object.getPrototypeOf(prototype), Object.getOwnPropertyDescriptors(prototype));
}
