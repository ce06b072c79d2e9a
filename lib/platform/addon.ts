// Finds and loads the native addon.
import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import { join } from 'node:path';

/** A runtime that imitates Node's public interface, and has neither its internals nor its libuv. */
export const otherRuntime = ['Deno', 'Bun'].find((name) => name.toLowerCase() in process.versions);

/**
 * A program's bundle has left the addon behind, and any addon that lies near it is another package's. The `module` that
 * a bundler makes has no path.
 */
export const isBundled = !module.path;

/** Node's own loader tells, whose path is near the start of its file. The system may have both. */
function libcOfNode(): 'glibc' | 'musl' {
  const start = Buffer.alloc(4096);
  try {
    const file = openSync(process.execPath, 'r');
    readSync(file, start);
    closeSync(file);
  } catch {
    // Node has been replaced since it started, or may not be read.
    return existsSync('/etc/alpine-release') ? 'musl' : 'glibc';
  }
  return start.includes('/ld-musl-') ? 'musl' : 'glibc';
}

/** Where a package has the binary for this process. */
export const prebuildPath = (): string => `prebuilds/linux-${process.arch}/sdp-net.${libcOfNode()}.node`;

/** One that was compiled here comes before the package's own. */
function findAddon(): string {
  const root = process.env.SDP_NET_PREBUILD || join(__dirname, '../..');
  const compiled = ['Release', 'Debug']
    .map((kind) => join(root, `build/${kind}/sdp_net.node`))
    .find(existsSync);
  if (compiled) return compiled;
  const prebuild = prebuildPath();
  const found = join(root, prebuild);
  if (!existsSync(found)) throw new Error(`No native build was found in ${root}, which has no ${prebuild}`);
  return found;
}

/** The addon once `start` has run on it, or why there is none. */
export function loadAddon<Addon>(start: (addon: Addon) => void): Addon | Error {
  if (process.platform !== 'linux') return new Error(`SDP needs Linux, and this is ${process.platform}`);
  if (otherRuntime) return new Error(`this is ${otherRuntime}`);
  if (isBundled) return new Error('sdp-net has been bundled, and the addon cannot be');
  try {
    // Not require(): a test runner that resets its modules would hand this copy an addon that another has started.
    const loading = { exports: {} as Addon };
    process.dlopen(loading, findAddon());
    start(loading.exports);
    return loading.exports;
  } catch (error) {
    return error as Error;
  }
}
