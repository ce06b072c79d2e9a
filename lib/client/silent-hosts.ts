// Hosts that ignore RDMA, so that only the first connection to one waits for fallbackDelay.
import { Cause, Event, FABRIC, type Failure, native, receivers } from '../binding.js';
import type { Settings } from '../options/configure.js';

const REMEMBER_MS = 60_000;
// Longer than a server's loop should ever stall.
const PROBE_MS = 10_000;
const MAX_HOSTS = 4096;

const silentUntil = new Map<string, number>();

/** A host stays silent for as long as it ignores a probe, which is repeated while anyone asks. */
export function isSilent(address: string, port: number, settings: Settings): boolean {
  const until = silentUntil.get(address);
  if (until !== undefined && performance.now() > until) markSilent(address, port, settings, true);
  return until !== undefined;
}

/** A server that was only busy answers the probe when it wakes, and is then forgotten. */
export function markSilent(address: string, port: number, settings: Settings, renew = false): void {
  if (silentUntil.has(address) && !renew) return;
  silentUntil.delete(address);
  const id = native.dial(FABRIC.rdma, settings.profile, address, port, '0.0.0.0', 0, PROBE_MS, true);
  if (typeof id !== 'number') return;
  if (silentUntil.size >= MAX_HOSTS) silentUntil.delete(silentUntil.keys().next().value as string);
  silentUntil.set(address, performance.now() + REMEMBER_MS);
  receivers[id] = {
    onEvent(event, failure) {
      if (event !== Event.DialFailed) return;
      native.close(id, false);
      if ((failure as Failure).cause !== Cause.Timeout) silentUntil.delete(address);
    },
  };
}
