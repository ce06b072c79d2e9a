// Why a socket is not on SDP. native/socket/reasons.def has the codes and their words.
import { type EventEmitter, errorMonitor } from 'node:events';
import { Cause, type Failure } from './binding.js';
import { REASONS } from './tables.js';

export type FallbackCode = keyof typeof REASONS;
export const FALLBACK_CODES = Object.keys(REASONS) as FallbackCode[];
export const isFallbackCode = (code: string): code is FallbackCode => Object.hasOwn(REASONS, code);

export interface FallbackReason {
  code: FallbackCode;
  message: string;
}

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

/** Whether it says only that a fabric is absent, which is no news if another fabric got further. */
export function isAbsence({ cause }: Failure): boolean {
  return cause >= Cause.NotBuilt && cause <= Cause.NoRoute;
}

/** Puts `why` on the error that Node is about to emit, if that `stillApplies` by then. */
export function explainNextError(
  emitter: EventEmitter,
  why: FallbackReason,
  stillApplies = () => true,
): void {
  emitter.once(errorMonitor, (error: Error) => {
    if (stillApplies()) Object.assign(error, { fallbackReason: why });
  });
}
