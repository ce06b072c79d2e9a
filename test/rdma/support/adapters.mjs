// Soft-RoCE in the guise of other adapters (adapters.c), and what is checked under each.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import { cli } from '../../cli/cli.mjs';
import { complete, ECHO, expect, MiB, nextPort, outcome, PATIENT, startProgram, tally } from './index.mjs';
import { buildNativeTests, runNativeTests } from './native-tests.mjs';

/** The families that can carry SDP. adapters.c also has `efa` and `old-kernel`. */
export const FAMILIES = ['mlx5', 'irdma', 'bnxt_re', 'cxgb4', 'erdma', 'mana', 'hfi1'];

const installed = new Map();

/** Compiles adapters.c, and copies it to where any user of the host can load it. */
async function install(host, shared) {
  const library = `${shared}/adapters.so`;
  const source = fileURLToPath(new URL('adapters.c', import.meta.url));
  if (!fs.existsSync(library)) {
    const flags = ['-O1', '-Wall', '-shared', '-fPIC', '-Wl,--no-as-needed'];
    execFileSync('cc', [...flags, '-o', library, source, '-libverbs']);
  }
  return host.run(`file=$(mktemp) && install -m 755 ${library} $file && printf %s $file`);
}

/** The environment in which a process of `host` finds that adapter. */
export async function asAdapter(host, shared, name) {
  if (!installed.has(host.name)) installed.set(host.name, await install(host, shared));
  return { LD_PRELOAD: installed.get(host.name), SDP_TEST_ADAPTER: name };
}

/** Runs the contract suite under every family, on both hosts at once. `filter` narrows it. */
export async function keepsContract({ a, b, shared, skip }, filter = '') {
  await buildNativeTests({ shared, skip });
  const waiting = [...FAMILIES];
  async function work(host) {
    while (waiting.length > 0) {
      const name = waiting.shift();
      const env = { ...(await asAdapter(host, shared, name)), SDP_TEST_ADDRESS: host.address };
      expect(await runNativeTests(host, shared, `-ts=verbs ${filter}`, { env }), name).toBeGreaterThan(25);
    }
  }
  await Promise.all([a, b].map(work));
}

/** Compares what doctor predicts on `host` with the connections that it can then make to `peer`. */
export async function predictsConnections({ host, peer, shared }, name) {
  const options = { user: true, memlock: MiB, env: await asAdapter(host, shared, name) };
  const program = startProgram(host, options);
  const { stdout } = await cli(['doctor', '--timeout', '60'], options, host);
  const predicted = Number(/^warn +locked memory .* about (\d+) connections on rxe0/m.exec(stdout)?.[1]);
  expect(predicted, stdout).toBeGreaterThan(0);

  const port = nextPort();
  const sdp = { ...PATIENT, cmResponseTimeout: 24, cmAcceptTimeout: 24 };
  await peer.listen({ port, sdp, behaviour: ECHO });
  const count = Math.ceil(1.3 * predicted) + 1;
  // One at a time, or queue pairs would take the memory that the first ones' buffers need.
  const group = await program.connectInTurn(count, { host: peer.address, port, sdp });
  const counts = tally(await group.ready(), outcome);
  expect(Object.keys(counts).sort()).toEqual(['SDP_LOCKED_MEMORY', 'rdma']);
  expect(counts.rdma).toBeGreaterThanOrEqual(0.9 * predicted);
  expect(await group.finish(3000)).toMatchObject(Array(count).fill(complete(3000)));
}
