// How the ES modules load the rest, which is CommonJS. Bundled by esbuild into an ES module, CommonJS can reach Node's
// own modules only through a global `require`. So one is lent while the package loads, and this file imports nothing.
import type { createRequire } from 'node:module';
import type { Api } from './load.js';

type MakeRequire = typeof createRequire;

function canRequire(): boolean {
  try {
    return Boolean(require('node:net'));
  } catch {
    return false;
  }
}

function withRequire<T>(makeRequire: MakeRequire, load: () => T): T {
  if (canRequire()) return load();
  Reflect.set(globalThis, 'require', makeRequire(process.execPath));
  try {
    return load();
  } finally {
    Reflect.deleteProperty(globalThis, 'require');
  }
}

export const importApi = (make: MakeRequire): Api => withRequire(make, () => require('./index.js'));
export const importPreload = (make: MakeRequire): void => withRequire(make, () => require('./register.js'));
