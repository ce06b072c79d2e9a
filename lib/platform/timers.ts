import timers from 'node:timers';

// Taken now, as node:net takes them, since a program's tests may fake them later.
export const { setTimeout, clearTimeout, setInterval, setImmediate } = timers;
export const { nextTick } = process;
