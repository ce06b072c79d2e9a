import type { Settings } from './settings.js';

/** The path in full, if shm may be used for it. An abstract name has no file, whose permissions would decide. */
export function absolutePath({ options }: Settings, path: string): string | undefined {
  if (!options.unixPaths || !options.transports.includes('shm') || !path || path.includes('\0'))
    return undefined;
  // Not path.resolve(), which drops a `..` without following the symbolic link before it.
  return path.startsWith('/') ? path : `${process.cwd()}/${path}`;
}
