// Why a socket is not on SDP. native/socket/reasons.def has the codes and their words.
import { type EventEmitter, errorMonitor } from 'node:events';
import { Cause, type Failure } from './binding.js';
import { REASONS } from './tables.js';
import type { FallbackCode, FallbackReason } from './types.js';

export type { FallbackCode, FallbackReason };

export const FALLBACK_CODES = Object.keys(REASONS) as FallbackCode[];
export const isFallbackCode = (code: string): code is FallbackCode => Object.hasOwn(REASONS, code);

export function reason(
  code: FallbackCode,
  detail = '',
  advice: readonly [what: string, remedy: string] = [REASONS[code].what, REASONS[code].remedy],
): FallbackReason {
  const [what, remedy] = advice;
  return { code, message: `${what}${detail && ` (${detail})`}. ${remedy}.` };
}

const CODES = new Map(FALLBACK_CODES.map((code) => [Cause[REASONS[code].cause], code]));
CODES.delete(Cause.None);

/** For a Unix path, where SDP is off unless asked for. */
export function reasonForPath(failure: Failure): FallbackReason {
  if (failure.cause !== Cause.NoListener) return reasonFor(failure);
  return reason('SDP_NO_LISTENER', '', [
    'Nothing listens for SDP beside that socket file',
    'The server needs sdp-net with unixPaths, in this network namespace',
  ]);
}

// The addon gives the same object for the same failure, and connections on TCP may have it by the thousand.
const worded = new WeakMap<Failure, FallbackReason>();

export function reasonFor(failure: Failure): FallbackReason {
  const known = worded.get(failure);
  if (known) return known;
  const made = reason(CODES.get(failure.cause) ?? 'SDP_SYSTEM_ERROR', failure.detail);
  worded.set(failure, made);
  return made;
}

/** Puts `why` on the error that Node is about to emit. */
export function explainNextError(emitter: EventEmitter, why: FallbackReason): void {
  emitter.once(errorMonitor, (error: Error) => Object.assign(error, { fallbackReason: why }));
}
