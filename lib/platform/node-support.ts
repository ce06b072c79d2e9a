// Whether this Node can run SDP. On a version that has not been tested, that is proved before any socket exists.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { otherRuntime } from './addon.js';
import { loadError } from './binding.js';
import { brokenAssumptions, disableSdp, missingNames } from './node-internals.js';
import { type FallbackReason, reason } from './reasons.js';

/** .ci/run tests each major version up to this. */
const NEWEST_TESTED = 26;
const PROOF_LIMIT_MS = 20_000;
const PROVED = 'sdp-net proof';

/**
 * What went wrong, or ''. In a child, a wrong assumption can abort nothing but the proof, the program's hooks and
 * counters see none of it, and loading can wait for it. The program's own preloads are not run again.
 */
function proveInChild(): string {
  const inherited = Object.entries(process.env).filter(([name]) => !/^((LIB)?SDP|NODE)_/.test(name));
  const { status, signal, error, stdout } = spawnSync(process.execPath, [join(__dirname, '../proof.js')], {
    env: {
      ...Object.fromEntries(inherited),
      SDP_TRANSPORTS: 'shm',
      SDP_EXIT_LINGER: '0',
      SDP_STAT_DIR: 'off',
      ELECTRON_RUN_AS_NODE: '1',
    },
    stdio: ['ignore', 'pipe', 'ignore'],
    encoding: 'utf8',
    timeout: PROOF_LIMIT_MS,
    killSignal: 'SIGKILL',
  });
  const last = stdout?.trim().split('\n').at(-1);
  if (status === 0 && last === 'proved') return '';
  return last
    ? `a trial failed: ${last}${signal ? `: ${signal}` : ''}`
    : `no trial ran: ${error?.message ?? signal ?? status}`;
}

function prove(): string {
  try {
    // Workers inherit the outcome.
    const failure = (getEnvironmentData(PROVED) as string | undefined) ?? proveInChild();
    setEnvironmentData(PROVED, failure);
    return failure || brokenAssumptions().join(', ');
  } catch (error) {
    return `no trial ran: ${(error as Error).message}`;
  }
}

function examine(): FallbackReason | undefined {
  if (otherRuntime) {
    return reason('SDP_UNSUPPORTED_NODE', `this is ${otherRuntime}`, [
      "sdp-net needs Node's own internals",
      'Run the program with Node',
    ]);
  }
  const isUntested = Number.parseInt(process.versions.node, 10) > NEWEST_TESTED;
  const fault = missingNames.join(', ') || (isUntested && !loadError && prove());
  return fault ? reason('SDP_UNSUPPORTED_NODE', fault) : undefined;
}

/** If it is set, nothing that relies on Node's private names may be loaded. */
export const whyUnsupported = examine();
if (whyUnsupported) disableSdp(whyUnsupported);
