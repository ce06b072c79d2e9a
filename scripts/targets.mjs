// The machines that a release has a binary for, and the compiler that builds for them all.
import { execFileSync } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { cache } from '../test/support/programs.mjs';

export const TARGETS = [
  { arch: 'x64', libc: 'glibc', triple: 'x86_64-linux-gnu.2.28' },
  { arch: 'x64', libc: 'musl', triple: 'x86_64-linux-musl' },
  { arch: 'arm64', libc: 'glibc', triple: 'aarch64-linux-gnu.2.28' },
  { arch: 'arm64', libc: 'musl', triple: 'aarch64-linux-musl' },
].map((target) => ({
  ...target,
  name: `${target.arch}-${target.libc}`,
  binary: `prebuilds/linux-${target.arch}/sdp-net.${target.libc}.node`,
  library: `prebuilds/linux-${target.arch}/${target.libc}/libsdp-net.so`,
  objects: `.cache/prebuild/${target.arch}-${target.libc}`,
}));

/** Installs from conda-forge, unless `file` is there already, and returns the path of that. */
export function fromConda(directory, file, args) {
  const prefix = join(cache, directory);
  if (!existsSync(join(prefix, file))) {
    // What a failed attempt leaves would stop the next.
    rmSync(prefix, { recursive: true, force: true });
    execFileSync('micromamba', ['create', '-q', '-y', '-p', prefix, '-c', 'conda-forge', ...args], {
      stdio: ['ignore', 2, 2],
      // Packages for another CPU are told nothing of this machine.
      env: { ...process.env, CONDA_OVERRIDE_GLIBC: '2.28' },
    });
  }
  return join(prefix, file);
}

/**
 * The last arguments of a link. Zig's own runtime library would bring a memcpy, memset and memcmp that are far slower than
 * libc's, so GCC's supplies the few arithmetic routines.
 */
export function runtimeFor({ triple }) {
  const library = `lib/gcc/${triple.split('-')[0]}-conda-linux-gnu/14.3.0/libgcc.a`;
  const packages = ['libgcc-devel_linux-64=14.3.0', 'libgcc-devel_linux-aarch64=14.3.0'];
  return ['-rtlib=none', fromConda('libgcc', library, packages)];
}

/** Zig's clang brings each target's libc to link against, and links libc++ in, so no libstdc++ is needed. */
export const compilerFor = ({ triple }) => [
  fromConda('zig', 'bin/zig', ['zig=0.15.2']),
  ...['c++', '-target', triple, '-std=c++20', '-O2', '-g0', '-fno-exceptions', '-fno-rtti', '-Inative'],
];
