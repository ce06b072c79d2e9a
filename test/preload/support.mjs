import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll } from 'vitest';
import { local } from '../support/index.mjs';

export const scratch = mkdtempSync(path.join(tmpdir(), 'sdp-net-'));
afterAll(() => rmSync(scratch, { recursive: true }));

export function scratchFile(name, text) {
  writeFileSync(path.join(scratch, name), text);
  return path.join(scratch, name);
}

/** Makes a self-signed certificate for this host. `pem` holds its key too, and a child with `env` trusts it. */
export function certificate() {
  const file = path.join(scratch, 'localhost.pem');
  const request = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost';
  const names = ['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'];
  execFileSync('openssl', [...request.split(' '), ...names, '-keyout', file, '-out', file], {
    stdio: 'pipe',
  });
  return { pem: readFileSync(file, 'utf8'), env: { NODE_EXTRA_CA_CERTS: file } };
}

/** Like `local.node`, under the preload. A loaded machine is no reason to fall back. */
export const preloaded = (code, { env, nodeArgs = ['--import', 'sdp-net/register'], ...options } = {}) =>
  local.node(code, { ...options, nodeArgs, env: { SDP_FALLBACK_DELAY: '20000', ...env } });

/** Runs each case of a file in programs/, and resolves to `{ [name]: { seen, established } }`. */
export function runCases(start, file, pem) {
  async function cases({ require }, file, pem) {
    const { stats } = require('sdp-net');
    const results = {};
    for (const [name, run] of Object.entries(require(`./test/preload/programs/${file}`))) {
      console.log(name);
      const before = stats().established;
      const seen = await run({ key: pem, cert: pem, ca: pem, host: '127.0.0.1' });
      const { shm, tcp } = stats().established;
      results[name] = { seen, established: { shm: shm - before.shm, tcp: tcp - before.tcp } };
    }
    return results;
  }
  return start(cases, { args: [file, pem] }).result();
}
