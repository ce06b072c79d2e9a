// Warnings that a process gives once, however many threads and copies of sdp-net it has.
import { readlinkSync } from 'node:fs';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { errno } from './errors.js';
import { createServerHandle } from './node-internals.js';

/** Workers that were started before a warning share no memory with its thread, but only one can bind a name. */
function isFirstThread(key: string): boolean {
  if (!createServerHandle) return true;
  try {
    const name = `\0${readlinkSync('/proc/self/ns/pid')} ${process.pid} ${key}`;
    const bound = createServerHandle(name, -1, -1);
    if (typeof bound !== 'number') bound.unref();
    return bound !== errno('EADDRINUSE');
  } catch {
    return true;
  }
}

export function warnOnce(code: string, message: string, subject = ''): void {
  const key = `sdp-net ${code} ${subject}`;
  if (getEnvironmentData(key)) return;
  setEnvironmentData(key, true);
  if (isFirstThread(key)) process.emitWarning(message, { code });
}
