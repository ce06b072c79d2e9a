import path from 'node:path';

export const project = path.resolve(import.meta.dirname, '../../..');
const runFunction = path.join(import.meta.dirname, 'call.cjs');

/**
 * The one way in which tests start processes, on this machine (local.mjs) or on a guest (../guests).
 * A subclass has `start(label, argv, messageFd, options)`, which returns a Child. See ../README.md.
 */
export class Host {
  /** Starts a shell command (a string), or a program with its arguments (an array). */
  spawn(command, { under = [], ...options } = {}) {
    const argv = typeof command === 'string' ? ['/bin/sh', '-c', command] : command;
    return this.start([command].flat().join(' '), [...under, ...argv].map(String), 1, options);
  }

  /** Runs a command, and returns its standard output. Rejects unless its status is 0. */
  async run(command, options) {
    return this.spawn(command, { input: '', ...options }).result();
  }

  /** Starts Node on a script's path, or on a function `({ net, require, send, receive }, ...args)`. */
  node(code, { args = [], nodeArgs = [], under = [], ...options } = {}) {
    const node = [...under, process.execPath, ...nodeArgs];
    if (typeof code !== 'function') return this.spawn([...node, code, ...args], options);
    const argv = [...node, runFunction, code, JSON.stringify(args)].map(String);
    return this.start(`function ${code.name}`, argv, 3, options);
  }

  /** Runs a function in a new Node process until that exits, and returns its value. */
  async call(fn, ...args) {
    return this.node(fn, { args }).result();
  }
}
