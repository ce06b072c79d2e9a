// sdp-net library: the path of libsdp-net.so.
import { findBinary } from '../platform/addon.js';
import { EXIT, parseCommand, UsageError } from './arguments.js';
import { print, tell } from './output.js';

/** The path, or why there is none. */
export function findLibrary(): string | Error {
  if (process.platform !== 'linux') return new Error(`SDP needs Linux, and this is ${process.platform}`);
  try {
    return findBinary('library');
  } catch (error) {
    return error as Error;
  }
}

export async function main(args: string[]): Promise<number> {
  if (parseCommand(args, []).positionals.length > 0) throw new UsageError('Expected no arguments');
  const library = findLibrary();
  if (typeof library === 'string') print(library);
  else tell(library.message);
  return typeof library === 'string' ? EXIT.ok : EXIT.failed;
}
