// Whether this Node can run the imitated handle. On a version that has not been tested, that is proved first.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { type FallbackReason, reason } from '../platform/reasons.js';
import type { Device } from '../platform/types.js';
import { brokenAssumptions, look, missingForRdma } from './node-internals.js';

/** .ci/run tests each major version up to this. */
const NEWEST_TESTED = 26;
const PROOF_LIMIT_MS = 20_000;
export const PROVED = 'sdp-net proof';

/**
 * What went wrong, or ''. In a child, a wrong assumption can abort nothing but the proof, the program's hooks and
 * counters see none of it, and loading can wait for it. The program's own preloads are not run again.
 */
function proveInChild(address: string): string {
  // Its execPath is the program itself, which would start all over again.
  if (look(() => require('node:sea').isSea())) return 'a single executable cannot run the trial';
  const inherited = Object.entries(process.env).filter(([name]) => !/^((LIB)?SDP|NODE)_/.test(name));
  const { status, signal, error, stdout } = spawnSync(
    process.execPath,
    [join(__dirname, 'proof.js'), address],
    {
      env: {
        ...Object.fromEntries(inherited),
        SDP_TRANSPORTS: 'rdma',
        SDP_EXIT_LINGER: '0',
        SDP_STAT_DIR: 'off',
        ELECTRON_RUN_AS_NODE: '1',
      },
      stdio: ['ignore', 'pipe', 'ignore'],
      encoding: 'utf8',
      timeout: PROOF_LIMIT_MS,
      killSignal: 'SIGKILL',
    },
  );
  const last = stdout?.trim().split('\n').at(-1);
  if (status === 0 && last === 'proved') return '';
  return last
    ? `a trial failed: ${last}${signal ? `: ${signal}` : ''}`
    : `no trial ran: ${error?.message ?? signal ?? status}`;
}

function prove(devices: Device[]): string {
  const [address] = devices.flatMap(({ ports }) => ports.flatMap((port) => port.addresses));
  if (!address) return 'no trial ran: no device has an address';
  try {
    // Workers inherit the outcome.
    const failure = (getEnvironmentData(PROVED) as string | undefined) ?? proveInChild(address);
    setEnvironmentData(PROVED, failure);
    return failure || brokenAssumptions().join(', ');
  } catch (error) {
    return `no trial ran: ${(error as Error).message}`;
  }
}

/** Unless it gives undefined, nothing else of lib/rdma may be loaded. */
export function whyUnsupported(devices: Device[]): FallbackReason | undefined {
  if (process.permission) {
    return reason('SDP_UNSUPPORTED_NODE', '', [
      "RDMA needs internals that Node's permission model withholds",
      'Run the program without that model',
    ]);
  }
  const isUntested = Number.parseInt(process.versions.node, 10) > NEWEST_TESTED;
  const fault = missingForRdma.join(', ') || (isUntested && prove(devices));
  return fault ? reason('SDP_UNSUPPORTED_NODE', fault) : undefined;
}
