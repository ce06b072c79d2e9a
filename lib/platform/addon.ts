// Finds the native binaries, and loads the addon.
import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** A runtime that imitates Node's public interface, and has neither its internals nor its libuv. */
export const otherRuntime = ['Deno', 'Bun'].find((name) => name.toLowerCase() in process.versions);

/**
 * A program's bundle has left the addon behind, and any addon that lies near it is another package's. The `module` that
 * a bundler makes has no path.
 */
const isBundled = !module.path;

/** Node's own loader tells, whose path is near the start of its file. The system may have both. */
function libcOfNode(): 'glibc' | 'musl' {
  const start = Buffer.alloc(4096);
  try {
    const file = openSync(process.execPath, 'r');
    readSync(file, start);
    closeSync(file);
  } catch {
    // Node has been replaced since it started, or may not be read.
    const { header } = process.report.getReport() as { header: object };
    return 'glibcVersionRuntime' in header ? 'glibc' : 'musl';
  }
  return start.includes('/ld-musl-') ? 'musl' : 'glibc';
}

/** The two binaries: where a build leaves each, and where a package has it for this process. */
export const BINARIES = {
  addon: {
    built: 'sdp_net.node',
    prebuilt: (): string => `prebuilds/linux-${process.arch}/sdp-net.${libcOfNode()}.node`,
  },
  library: {
    built: 'libsdp-net.so',
    prebuilt: (): string => `prebuilds/linux-${process.arch}/${libcOfNode()}/libsdp-net.so`,
  },
};

/** One that was compiled here comes before the package's own. */
export function findBinary(name: keyof typeof BINARIES): string {
  const root = resolve(process.env.SDP_NET_PREBUILD || join(__dirname, '../..'));
  const compiled = ['Release', 'Debug']
    .map((kind) => join(root, 'build', kind, BINARIES[name].built))
    .find(existsSync);
  if (compiled) return compiled;
  const prebuild = BINARIES[name].prebuilt();
  const found = join(root, prebuild);
  if (!existsSync(found)) throw new Error(`No native build was found in ${root}, which has no ${prebuild}`);
  return found;
}

/** The addon, or why there is none. */
export function loadAddon<Addon>(): Addon | Error {
  if (process.platform !== 'linux') return new Error(`SDP needs Linux, and this is ${process.platform}`);
  if (otherRuntime) return new Error(`this is ${otherRuntime}`);
  if (isBundled) return new Error('sdp-net has been bundled, and the addon cannot be');
  try {
    // Not require(): a test runner that resets its modules would hand this copy an addon that another has started.
    const loading = { exports: {} as Addon };
    process.dlopen(loading, findBinary('addon'));
    return loading.exports;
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
    const remedy = "Give --allow-fs-read the whole of sdp-net's folder";
    return [resource ?? '', ["This Node process may not read sdp-net's native addon", remedy]];
  }
  return [error.message.trim().split('\n')[0] as string];
}
