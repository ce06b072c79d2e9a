import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';

/** Compiles peer.c into `dir`, once, and returns the program's path. */
export function buildPeer(dir) {
  const program = `${dir}/sdp-peer`;
  const source = fileURLToPath(new URL('peer.c', import.meta.url));
  if (!fs.existsSync(program)) {
    execFileSync('cc', ['-O2', '-Wall', '-Wextra', '-o', program, source, '-lrdmacm', '-libverbs']);
  }
  return program;
}
