import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { examples } from './pages.mjs';

/** Inside the checkout, where 'sdp-net' and the packages that examples use can be found. */
function run({ source, whole }) {
  mkdirSync(`${project}/.cache`, { recursive: true });
  const cwd = mkdtempSync(`${project}/.cache/example-`);
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const isCommonJs = /\brequire\(/.test(source) && !/^\s*import /m.test(source);
  const file = `${cwd}/example.${isCommonJs ? 'cjs' : 'mjs'}`;
  writeFileSync(file, source);
  // A loaded machine must not turn an example into one of TCP.
  const env = { SDP_FALLBACK_DELAY: '20000' };
  return local.node(file, { nodeArgs: whole ? [] : ['--check'], cwd, env, input: '' }).exit();
}

test.for(examples)('the example at $name works', async (example) => {
  expect(await run(example)).toMatchObject({ status: 0 });
});

test('the prom-client recipe reports what happened', async () => {
  const { stdout } = await run(examples.find(({ source }) => source.includes("from 'prom-client'")));
  expect(stdout.split('\n')).toEqual(
    expect.arrayContaining([
      '# TYPE sdp_connections_total counter',
      'sdp_connections_total{transport="shm"} 2',
      'sdp_connections_total{transport="tcp"} 2',
      'sdp_fallbacks_total{reason="SDP_CLIENT_USED_TCP"} 1',
      'sdp_messages_sent_total{type="data"} 1',
      'sdp_bytes_total{direction="in"} 5',
      expect.stringMatching(/^sdp_buffer_bytes \d+$/),
    ]),
  );
});
