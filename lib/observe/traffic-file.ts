// How `sdp-net compare` learns a thread's totals, which must outlast the thread.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { threadId } from 'node:worker_threads';
import { debug } from '../platform/channels.js';
import { setInterval } from '../platform/timers.js';
import { traffic } from './traffic.js';

/** A server that a signal ends writes nothing at its exit. */
export const WRITE_EVERY_MS = 50;

export function keepTrafficFile(directory: string): void {
  // Process ids come round again, and a thread may have several copies of sdp-net.
  const file = join(directory, `${process.pid}-${threadId}-${process.hrtime.bigint()}`);
  const write = (): void => {
    try {
      writeFileSync(file, JSON.stringify(traffic()));
      renameSync(file, `${file}.json`);
    } catch (error) {
      debug('hidden from `sdp-net compare`: %s', (error as Error).message);
    }
  };
  setInterval(write, WRITE_EVERY_MS).unref();
  process.once('exit', write);
}
