// What recent dials have learnt, so that a connection which may use TCP need not ask again.
import type { Settings } from '../../config/settings.js';
import {
  Cause,
  Event,
  FABRIC,
  type Failure,
  native,
  receivers,
  type SdpTransport,
} from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import { isAbsence } from '../../platform/reasons.js';
import { setTimeout } from '../../platform/timers.js';

export interface Destination {
  address: string;
  port: number;
  settings: Settings;
}

const LOOPBACK = /^(::ffff:)?(127\.|0\.0\.0\.0$)|^::1?$/;
const RECHECK_MS = 1000;

// Looking for the libraries and devices costs more than a connection.
let noRdma: Failure | undefined;
let recheckRdmaAt = 0;

/** A port of this host where shm has found no listener since the map was last cleared. */
interface PlainPort {
  refusal: Failure;
  misses: number;
  lookedAt: number;
  refusedRdma: boolean;
}

const plainPorts = new Map<string, PlainPort>();
// Each look for an shm listener is three system calls. Only a stream of connections to one port skips any.
const MISSES_BEFORE_SKIPPING = 64;
const SKIP_SHM_MS = 5;

const keyOf = ({ address, port }: Destination): string => `${address} ${port}`;
export const forgetPlainPorts = (): void => plainPorts.clear();

function notePlainPort(destination: Destination, refusal: Failure): void {
  if (plainPorts.size === 0) setTimeout(forgetPlainPorts, RECHECK_MS).unref();
  const key = keyOf(destination);
  const { misses = 0, refusedRdma = false } = plainPorts.get(key) ?? {};
  plainPorts.set(key, { refusal, misses: misses + 1, lookedAt: performance.now(), refusedRdma });
}

// Hosts that ignore RDMA, so that only the first connection to one waits for fallbackDelay.
const silentUntil = new Map<string, number>();
const REMEMBER_SILENT_MS = 60_000;
// Longer than a server's loop should ever stall.
const PROBE_MS = 10_000;
const MAX_SILENT_HOSTS = 4096;

/** A server that was only busy answers the probe when it wakes, and is then forgotten. */
function probeSilentHost({ address, port, settings }: Destination): void {
  silentUntil.delete(address);
  const id = native.dial(FABRIC.rdma, settings.profile, address, port, '0.0.0.0', 0, PROBE_MS, true);
  if (typeof id !== 'number') return;
  if (silentUntil.size >= MAX_SILENT_HOSTS) silentUntil.delete(silentUntil.keys().next().value as string);
  silentUntil.set(address, performance.now() + REMEMBER_SILENT_MS);
  receivers[id] = {
    onEvent(event, failure) {
      if (event !== Event.DialFailed) return;
      native.close(id, false);
      if ((failure as Failure).cause !== Cause.Timeout) silentUntil.delete(address);
    },
  };
}

export function noteRefusal(transport: SdpTransport, destination: Destination, failure: Failure): void {
  if (transport === 'shm') {
    if (failure.cause === Cause.NoListener) notePlainPort(destination, failure);
  } else if (isAbsence(failure) && failure.cause !== Cause.NoRoute) {
    noRdma = failure;
    recheckRdmaAt = performance.now() + RECHECK_MS;
  } else if (failure.cause === Cause.NoListener) {
    const plain = plainPorts.get(keyOf(destination));
    if (plain) plain.refusedRdma = true;
  } else if (failure.cause === Cause.Timeout && !silentUntil.has(destination.address)) {
    probeSilentHost(destination);
  }
}

/** What a dial would come to, if that is known. `earlier` is why the transport before it failed. */
export function knownRefusal(
  transport: SdpTransport,
  destination: Destination,
  earlier: Failure | undefined,
): Failure | undefined {
  return transport === 'shm' ? knownOfShm(destination) : knownOfRdma(destination, earlier);
}

function knownOfShm(destination: Destination): Failure | undefined {
  const plain = plainPorts.size > 0 ? plainPorts.get(keyOf(destination)) : undefined;
  if (!plain || plain.misses < MISSES_BEFORE_SKIPPING) return undefined;
  return performance.now() < plain.lookedAt + SKIP_SHM_MS ? plain.refusal : undefined;
}

function knownOfRdma(destination: Destination, ofShm: Failure | undefined): Failure | undefined {
  // No device lies on the loopback route, and shm has already said why not.
  if (ofShm && LOOPBACK.test(destination.address)) return ofShm;
  if (noRdma && performance.now() < recheckRdmaAt) return noRdma;
  // Should sdp-net take the port over, shm finds it.
  if (ofShm?.cause === Cause.NoListener && plainPorts.get(keyOf(destination))?.refusedRdma) return ofShm;
  const until = silentUntil.get(destination.address);
  if (until === undefined) return undefined;
  // A host stays silent for as long as it ignores a probe, which is repeated while anyone asks.
  if (performance.now() > until) probeSilentHost(destination);
  return { cause: Cause.Timeout, errno: errno('ETIMEDOUT'), detail: 'this host was silent a moment ago' };
}
