// What the guests boot from, and whether this machine can boot them.
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { cache } from '../programs.mjs';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const programs = 'qemu-system-x86_64 busybox cpio depmod xz make ip rdma rping setpriv apt-get'.split(' ');
const recipe = createHash('sha256')
  .update(fs.readFileSync(here('fetch-kernel')))
  .digest('hex');

export const searchPath = `${path.dirname(process.execPath)}:${process.env.PATH}:/usr/sbin:/sbin`;
export const kernel = path.join(cache, `kernel-${recipe.slice(0, 8)}`);
export const siwModule = path.join(kernel, 'siw.ko');

/** Fetches the kernel, and builds its siw, on first use. Returns why guests can't boot here, if they can't. */
export function prepareKernel() {
  if (process.platform !== 'linux' || process.arch !== 'x64') return 'the guests need Linux on x86-64';
  const installed = (name) => searchPath.split(':').some((dir) => fs.existsSync(path.join(dir, name)));
  const missing = programs.filter((name) => !installed(name));
  if (missing.length > 0) return `not installed: ${missing.join(', ')}`;
  for (const [product, script] of [
    [kernel, 'fetch-kernel'],
    [siwModule, 'build-siw'],
  ]) {
    if (fs.existsSync(product)) continue;
    const { status, stderr } = spawnSync('bash', [here(script), kernel], { encoding: 'utf8' });
    if (status !== 0) return `no kernel for the guests: ${stderr.trim()}`;
  }
  return undefined;
}

/** Writes an initramfs into `dir`, for an init that finds `settings` in its variables. */
export function writeInitramfs(dir, settings) {
  const root = path.join(dir, 'initramfs');
  const quote = (value) => `'${String(value).replaceAll("'", "'\\''")}'`;
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${quote(value)}\n`);
  fs.cpSync(path.join(kernel, 'initramfs'), root, { recursive: true });
  fs.writeFileSync(path.join(root, 'settings'), lines.join(''));
  fs.writeFileSync(path.join(root, 'init'), fs.readFileSync(here('inside/init')), { mode: 0o755 });
  execFileSync('sh', ['-c', 'find . | cpio --quiet -o -H newc >../initrd'], { cwd: root });
  return path.join(dir, 'initrd');
}
