import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { examples } from './pages.mjs';

const COUNT_CONNECTIONS =
  "process.on('exit', () => process.stderr.write(JSON.stringify(require('sdp-net').stats().established)))";
const isRecipe = ({ source }) => source.includes("from 'prom-client'");

/** Inside the checkout, where 'sdp-net' and the packages that examples use can be found. */
function run({ source, whole }) {
  mkdirSync(`${project}/.cache`, { recursive: true });
  const cwd = mkdtempSync(`${project}/.cache/example-`);
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const isCommonJs = /\brequire\(/.test(source) && !/^\s*import /m.test(source);
  const file = `${cwd}/example.${isCommonJs ? 'cjs' : 'mjs'}`;
  writeFileSync(file, source);
  const counter = `${cwd}/count.cjs`;
  writeFileSync(counter, COUNT_CONNECTIONS);
  // A loaded machine must not turn an example into one of TCP.
  const env = { SDP_FALLBACK_DELAY: '20000' };
  return local
    .node(file, { nodeArgs: whole ? ['--require', counter] : ['--check'], cwd, env, input: '' })
    .exit();
}

test.for(examples)('the example at $name works, on the transport that it shows', async (example) => {
  const { status, stderr } = await run(example);
  expect(status).toBe(0);
  if (!example.whole) return;
  // Both ends of one connection. The recipe also shows one on TCP.
  const shm = /\bconnect\(/.test(example.source) ? 2 : 0;
  expect(stderr).toBe(JSON.stringify({ rdma: 0, shm, tcp: isRecipe(example) ? 2 : 0 }));
});

test('the prom-client recipe reports what happened', async () => {
  const { stdout } = await run(examples.find(isRecipe));
  expect(stdout.split('\n')).toEqual(
    expect.arrayContaining([
      '# TYPE sdp_connections_total counter',
      'sdp_connections_total{transport="shm"} 2',
      'sdp_connections_total{transport="tcp"} 2',
      'sdp_fallbacks_total{reason="SDP_CLIENT_USED_TCP"} 1',
    ]),
  );
});
