import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';

/** Compiles `name`.c into `dir`, once, and returns the program's path. */
export function buildPeer(dir, name = 'peer') {
  const program = `${dir}/sdp-${name}`;
  const source = fileURLToPath(new URL(`${name}.c`, import.meta.url));
  if (!fs.existsSync(program)) {
    execFileSync('cc', ['-O2', '-Wall', '-Wextra', '-o', program, source, '-lrdmacm', '-libverbs']);
  }
  return program;
}
