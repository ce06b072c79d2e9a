import { spawn } from 'node:child_process';
import path from 'node:path';
import { onTestFailed, onTestFinished } from 'vitest';
import { RemoteProcess } from '../rxe/process.mjs';

export const project = path.resolve(import.meta.dirname, '../..');
const runFunction = path.join(project, 'test/rxe/guest/call.cjs');

function start(label, [program, ...args], messageFd, { env, cwd = project, uid, input }) {
  const child = spawn(program, args.map(String), {
    cwd,
    env: { ...process.env, ...env },
    uid,
    gid: uid,
    stdio: messageFd === 3 ? ['pipe', 'pipe', 'pipe', 'pipe'] : 'pipe',
  });
  const handle = new RemoteProcess(
    label,
    ({ type, base64, signal }) => {
      if (type === 'write') child.stdin.write(base64, 'base64');
      else if (type === 'end') child.stdin.end();
      else child.kill(signal);
    },
    messageFd,
  );
  handle.pid = child.pid;
  child.stdin.on('error', () => {}); // A child that has ended shows in its exit status.
  child.on('error', (error) => handle.handle({ fd: 2, text: error.message }));
  child.on('close', (status, signal) => handle.handle({ done: { status, signal } }));
  for (const fd of [1, 2, 3]) {
    child.stdio[fd]?.setEncoding('utf8').on('data', (text) => handle.handle({ fd, text }));
  }
  if (input !== undefined) handle.end(input);

  onTestFailed(() => handle.output && console.error(handle.describe()));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await handle.exit();
  });
  return handle;
}

/**
 * This machine, with the methods of a host of test/rxe (see the README there), so that a scenario can run on
 * either. Options are `env`, `cwd`, `input`, `uid`, and `under`: a command, such as prlimit, that runs the rest.
 * Whatever a test started is killed after it.
 */
export const local = {
  address: '127.0.0.1',
  address6: '::1',

  spawn(command, { under = [], ...options } = {}) {
    const argv = typeof command === 'string' ? ['/bin/sh', '-c', command] : command;
    return start(argv.join(' '), [...under, ...argv], 1, options);
  },

  run: (command, options) => local.spawn(command, { input: '', ...options }).result(),

  /** Starts Node on a script's path, or on a function `({ net, require, send, receive }, ...args)`. */
  node(code, { args = [], nodeArgs = [], under = [], ...options } = {}) {
    const node = [...under, process.execPath, ...nodeArgs];
    if (typeof code !== 'function') return local.spawn([...node, code, ...args], options);
    return start(`function ${code.name}`, [...node, runFunction, code, JSON.stringify(args)], 3, options);
  },

  call: (fn, ...args) => local.node(fn, { args }).result(),
};
