// sdp-net library: the path of libsdp-net.so.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { EXIT, parseCommand, UsageError } from './arguments.js';
import { print, tell } from './output.js';

/** It lies beside the addon. Among prebuilt ones, it is in a folder that has the name of the addon's C library. */
export const libraryBeside = (addon: string): string =>
  addon.replace(/sdp-net\.(\w+)\.node$/, '$1/libsdp-net.so').replace(/[^/]+\.node$/, 'libsdp-net.so');

/** The path, or why there is none. */
export function findLibrary(): string | Error {
  if (process.platform !== 'linux') return new Error(`SDP needs Linux, and this is ${process.platform}`);
  try {
    const library = libraryBeside(require('node-gyp-build').resolve(join(__dirname, '../..')));
    return existsSync(library) ? library : new Error(`${library} was not built. It needs libstdc++.a`);
  } catch (error) {
    return new Error((error as Error).message.trim().split('\n')[0]);
  }
}

export async function main(args: string[]): Promise<number> {
  if (parseCommand(args, []).positionals.length > 0) throw new UsageError('Expected no arguments');
  const library = findLibrary();
  if (typeof library === 'string') print(library);
  else tell(library.message);
  return typeof library === 'string' ? EXIT.ok : EXIT.failed;
}
