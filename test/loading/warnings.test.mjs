import { expect, test } from 'vitest';
import { meantVariable, VARIABLES } from '../../dist/config/variables.js';
import { copyOfPackage, local, project } from '../support/index.mjs';
import { warningsIn } from './support.mjs';

test.for([
  ['SDP_TRANSPORT', 'SDP_TRANSPORTS'],
  ['sdp_transports', 'SDP_TRANSPORTS'],
  ['SDP_NET_TRANSPORTS', 'SDP_TRANSPORTS'],
  ['SDP_fallbackDelay', 'SDP_FALLBACK_DELAY'],
  ['SDP_FALBACK_DELAY', 'SDP_FALLBACK_DELAY'],
  ['SDP_FALLBACK_TIMEOUT', 'SDP_FALLBACK_DELAY'],
  ['SDP_DIRECT', 'SDP_DIRECT_DIAL'],
  ['SDP_RULSE', 'SDP_RULES'],
  ['SDP_SPIN', 'SDP_SPIN_MICROSECONDS'],
  ['SDP_RNR_RETRY_CONT', 'SDP_RNR_RETRY_COUNT'],
  ['SDP_STATS_DIR', 'SDP_STAT_DIR'],
  ['LIBSDP_CONFIG', 'LIBSDP_CONFIG_FILE'],
])('%s is taken for %s', ([name, meant]) => expect(meantVariable(name)).toBe(meant));

test("our own variables and other programs' are left alone", () => {
  const others =
    'SEMANTICS SERVICE_HOST PORT PORT_80_TCP INSTANCE ROOT TLS MAX_USERS CONFIG_PATH TEST_ADDRESS TEST_HOSTS';
  const names = [...VARIABLES, ...others.split(' ').map((name) => `SDP_${name}`), 'TRANSPORTS', 'SDP_'];
  expect(names.filter(meantVariable)).toEqual([]);
});

/** Loads each of `roots` in three workers that live at once, and on the main thread if and when told. */
async function loadEverywhere({ require }, roots, main) {
  const { Worker } = require('node:worker_threads');
  const { once } = require('node:events');
  if (main === 'first') roots.forEach(require);
  const source = `const { parentPort, workerData } = require('node:worker_threads');
    workerData.forEach(require);
    parentPort.once('message', () => {}).postMessage('loaded');`;
  const workers = [1, 2, 3].map(() => new Worker(source, { eval: true, workerData: roots }));
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  if (main === 'last') roots.forEach(require);
  for (const worker of workers) worker.postMessage('done');
}

async function warnings(roots, main, options) {
  const child = local.node(loadEverywhere, { args: [roots, main], ...options });
  await child.result();
  return warningsIn(child.stderr);
}

test.for(['first', 'last', 'never'])(
  'each mistake gets one warning, when the main thread loads %s',
  async (main) => {
    const roots = [project, copyOfPackage({ addon: false }), copyOfPackage({ addon: false })];
    const found = await warnings(roots, main, { env: { SDP_TRANSPORT: 'shm', SDP_SEMANTICS: 'unified' } });
    expect(found.map((line) => line.replace(/^\S+ /, '')).sort()).toEqual([
      expect.stringMatching(/SDP_NO_ADDON.*npm run compile/),
      expect.stringMatching(/SDP_UNKNOWN_VARIABLE.*SDP_TRANSPORT\. Did you mean SDP_TRANSPORTS\?/),
    ]);
  },
);

test('no addon is missed where only TCP is wanted, or where there can be none', async () => {
  const roots = [copyOfPackage({ addon: false })];
  expect(await warnings(roots, 'first', { env: { SDP_TRANSPORTS: 'tcp' } })).toEqual([]);
  const onMac = ({ require }, root) => {
    Object.defineProperty(process, 'platform', { value: 'darwin' });
    require(root);
  };
  expect(await local.node(onMac, { args: roots }).exit()).toMatchObject({ status: 0, stderr: '' });
});
