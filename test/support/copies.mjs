// Other installations of sdp-net.
import { chmodSync, cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { project } from './children/host.mjs';
import { local } from './children/local.mjs';

const BINARIES = ['build/Release/sdp_net.node', 'build/Release/libsdp-net.so'];

/** The directory of a copy of this build that any user can read, until the test ends. */
export function copyOfPackage({ addon = true } = {}) {
  const copy = mkdtempSync(path.join(tmpdir(), 'sdp-net-copy-'));
  chmodSync(copy, 0o755);
  onTestFinished(() => rmSync(copy, { recursive: true }));
  for (const name of ['dist', 'package.json', ...(addon ? BINARIES : [])])
    cpSync(path.join(project, name), path.join(copy, name), { recursive: true });
  symlinkSync(path.join(project, 'node_modules'), path.join(copy, 'node_modules'));
  return copy;
}

/** The directory of the last release. The first call ever builds it, which needs a hook's longer time limit. */
export const released = async () => (await local.run(['test/support/build-released'])).trim();
