// What recent dials have learnt, so that a connection which may use TCP need not ask again.
import type { Settings } from '../../config/settings.js';
import { Cause, Event, Fabric, type Failure, native, receivers } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import { isAbsence } from '../../platform/reasons.js';
import { setTimeout } from '../../platform/timers.js';

export interface Destination {
  address: string;
  port: number;
  settings: Settings;
}

const RECHECK_MS = 1000;

// A device may have gone, and looking for one costs more than a connection.
let noRdma: Failure | undefined;
let recheckRdmaAt = 0;

/** Ports of this host where neither shm nor RDMA has found a listener since the set was last cleared. */
const plainPorts = new Set<string>();

const keyOf = ({ address, port }: Destination): string => `${address} ${port}`;
export const forgetPlainPorts = (): void => plainPorts.clear();

// Hosts that ignore RDMA, so that only the first connection to one waits for fallbackDelay.
const silentUntil = new Map<string, number>();
const REMEMBER_SILENT_MS = 60_000;
// Longer than a server's loop should ever stall.
const PROBE_MS = 10_000;
const MAX_SILENT_HOSTS = 4096;

/** A server that was only busy answers the probe when it wakes, and is then forgotten. */
function probeSilentHost({ address, port, settings }: Destination): void {
  silentUntil.delete(address);
  const id = native.dial(Fabric.Rdma, settings.profile, address, port, '0.0.0.0', 0, PROBE_MS, true);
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

/** Here and below, `ofShm` is why shared memory failed before. */
export function noteRefusal(destination: Destination, failure: Failure, ofShm: Failure | undefined): void {
  if (isAbsence(failure) && failure.cause !== Cause.NoRoute) {
    noRdma = failure;
    recheckRdmaAt = performance.now() + RECHECK_MS;
  } else if (failure.cause === Cause.NoListener && ofShm?.cause === Cause.NoListener) {
    if (plainPorts.size === 0) setTimeout(forgetPlainPorts, RECHECK_MS).unref();
    plainPorts.add(keyOf(destination));
  } else if (failure.cause === Cause.Timeout && !silentUntil.has(destination.address)) {
    probeSilentHost(destination);
  }
}

/** What a dial would come to, if that is known. */
export function knownRefusal(destination: Destination, ofShm: Failure | undefined): Failure | undefined {
  if (noRdma && performance.now() < recheckRdmaAt) return noRdma;
  // Should sdp-net take the port over, shm finds it.
  if (ofShm?.cause === Cause.NoListener && plainPorts.has(keyOf(destination))) return ofShm;
  const until = silentUntil.get(destination.address);
  if (until === undefined) return undefined;
  // A host stays silent for as long as it ignores a probe, which is repeated while anyone asks.
  if (performance.now() > until) probeSilentHost(destination);
  return { cause: Cause.Timeout, errno: errno('ETIMEDOUT'), detail: 'this host was silent a moment ago' };
}
