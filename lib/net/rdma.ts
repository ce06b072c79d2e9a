// The only way into lib/rdma. That imitates Node's handle and patches much else, so it is loaded only where there is
// a device for it, and a process that uses shared memory alone touches none of it.
import { existsSync } from 'node:fs';
import type { Options } from '../config/table.js';
import { Cause, type Failure, native } from '../platform/binding.js';
import { errno } from '../platform/errors.js';
import { look } from '../platform/node-internals.js';
import { unavailable } from '../platform/node-support.js';
import { type FallbackReason, reasonFor } from '../platform/reasons.js';
import { uptime } from '../platform/timers.js';
import { warnOnce } from '../platform/warn.js';

export type RdmaPath = typeof import('../rdma/index.js');
export type { RdmaListener } from '../rdma/index.js';

/** It has a `reason` if no Cause says why. */
export interface RdmaFailure extends Failure {
  reason?: FallbackReason;
}

export const reasonForRdma = (failure: RdmaFailure): FallbackReason => failure.reason ?? reasonFor(failure);

const NO_DEVICE: Failure = { cause: Cause.NoDevice, errno: errno('ENODEV'), detail: '' };
const LOOPBACK = /^(::ffff:)?(127\.|0\.0\.0\.0$)|^::1?$/;

/** No device lies on the loopback route. */
export const isLoopback = (address: string): boolean => LOOPBACK.test(address);

/** Set once it has been loaded. */
export let rdma: RdmaPath | undefined;

/** Looking for the libraries and devices costs more than a connection, and a device may appear at any time. */
function atMostEachSecond<T>(find: () => T, isLasting = (_: T) => true): () => T {
  let found: T;
  let staleAt = 0;
  return () => {
    if (uptime() < staleAt) return found;
    found = find();
    if (isLasting(found)) staleAt = uptime() + 1;
    return found;
  };
}

function load(): RdmaPath | RdmaFailure {
  const devices = native.devices();
  if (!Array.isArray(devices)) return devices;
  if (devices.length === 0) return NO_DEVICE;
  const support: typeof import('../rdma/node-support.js') = require('../rdma/node-support.js');
  const reason = support.whyUnsupported(devices);
  if (reason) {
    warnOnce(reason.code, `${reason.message} Until then, no socket uses RDMA.`);
    return { cause: Cause.System, errno: errno('ENOTSUP'), detail: '', reason };
  }
  rdma = require('../rdma/index.js') as RdmaPath;
  return rdma;
}

// A descriptor may come free at any moment.
const loadIfDue = atMostEachSecond(load, (found) => !('cause' in found) || found.errno !== errno('EMFILE'));
// Unlike the list of devices, this needs no library.
const hasDeviceFile = atMostEachSecond(() => look(() => existsSync('/dev/infiniband/rdma_cm')));

/** Loads it, or says why RDMA can't be used. */
export const findRdma = (): RdmaPath | RdmaFailure => rdma ?? loadIfDue();

/** Loads it if this host has a device. A rule file can ask for RDMA whatever `transports` says. */
export function prepareRdma(options?: Options): RdmaPath | undefined {
  if (unavailable || (options && !options.rules && !options.transports.includes('rdma'))) return undefined;
  if (!rdma && hasDeviceFile()) loadIfDue();
  return rdma;
}

/** Whether a socket may be the end of another process's relay. */
export const mayBeRelayed = (): boolean => Boolean(hasDeviceFile());
