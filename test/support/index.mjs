// What the tests of the built package share.

export { drive } from './children/driven.mjs';
export { project } from './children/host.mjs';
export { local } from './children/local.mjs';
export { copyOfPackage, released } from './copies.mjs';
export { pattern, patternChecker, readPattern, seeded, writePattern } from './data.cjs';
export { activityDuring, held, sharedBytes } from './resources.cjs';
export { closed, connect, listen, owned, pair, readAll, serve } from './sockets.mjs';
export { sleep, until } from './wait.cjs';

/** Skips the test whose context is given unless `condition` holds. CI skips nothing, and fails instead. */
export function needs({ skip }, condition, reason) {
  if (condition) return;
  if (process.env.CI === 'true') throw new Error(`CI skips nothing: ${reason}`);
  skip(reason);
}
