// Loads the addon.
import { isDisabled, otherRuntime } from './environment.js';

/**
 * A program's bundle has left the addon behind, and any addon that lies near it is another package's. The `module` that
 * a bundler makes has no path.
 */
const isBundled = !module.path;

export function libcOfNode(): 'glibc' | 'musl' {
  const { header } = process.report.getReport() as { header: object };
  return 'glibcVersionRuntime' in header ? 'glibc' : 'musl';
}

/** The addon, or why there is none. */
export function loadAddon<Addon>(): Addon | Error {
  if (process.platform !== 'linux') return new Error(`SDP needs Linux, and this is ${process.platform}`);
  if (otherRuntime) return new Error(`this is ${otherRuntime}`);
  if (isBundled) return new Error('sdp-net has been bundled, and the addon cannot be');
  if (isDisabled) return new Error('SDP_DISABLE is set');
  try {
    // The permission model would refuse the file by which node-gyp-build knows Alpine.
    if (process.permission) process.env.LIBC ??= libcOfNode();
    // Tools that collect a program's files, such as @vercel/nft, know this very form of call.
    return require('node-gyp-build')(`${__dirname}/../..`).instantiate();
  } catch (error) {
    // In a test runner's context, Node's own errors are not instances of this Error.
    return new Error((error as Error).message, { cause: error });
  }
}

type Explanation = [detail: string, advice?: [what: string, remedy: string]];

/** What to tell the user about an error from loadAddon(). */
export function whyNoAddon(error: Error): Explanation {
  if (isBundled && process.platform === 'linux') {
    const remedy = 'Mark it as external (for esbuild, --external:sdp-net), and install it beside the bundle';
    return ['', ['sdp-net has been bundled, which leaves its native addon behind', remedy]];
  }
  const { code, resource } = Object(error.cause);
  if (code === 'ERR_DLOPEN_DISABLED') {
    const remedy = process.permission ? 'Run it with --allow-addons' : 'Run it without --no-addons';
    return ['', ['This Node process may not load native addons', remedy]];
  }
  if (code === 'ERR_ACCESS_DENIED') {
    const remedy = 'Give --allow-fs-read the whole of node_modules';
    return [resource ?? '', ["This Node process may not read sdp-net's native addon", remedy]];
  }
  return [error.message.trim().split('\n')[0] as string];
}
