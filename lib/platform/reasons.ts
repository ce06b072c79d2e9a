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

export function reasonFor({ cause, detail }: Failure): FallbackReason {
  return reason(CODES.get(cause) ?? 'SDP_SYSTEM_ERROR', detail);
}

/** Puts `why` on the error that Node is about to emit. */
export function explainNextError(emitter: EventEmitter, why: FallbackReason): void {
  emitter.once(errorMonitor, (error: Error) => Object.assign(error, { fallbackReason: why }));
}
