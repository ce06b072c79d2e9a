// Every error that sdp-net makes itself. Those of a connect or a write are made by node:net.
import { constants } from 'node:os';
import { getSystemErrorName, inspect } from 'node:util';
import { printable } from './printable.js';

/** Negative, as libuv's are. */
export const errno = (code: keyof typeof constants.errno): number => -constants.errno[code];

export const codedError = (code: string, message: string, Class = Error): NodeJS.ErrnoException =>
  Object.assign(new Class(message), { code });

export function errnoError(number: number, syscall: string): NodeJS.ErrnoException {
  const code = getSystemErrorName(number);
  return Object.assign(codedError(code, `${syscall} ${code}`), { errno: number, syscall });
}

/** libuv has no name for ENETRESET, which a removed RDMA device gives. */
export function nameUnknownErrno(error: NodeJS.ErrnoException | null): void {
  if (error?.errno !== errno('ENETRESET') || error.code !== getSystemErrorName(error.errno)) return;
  error.message = error.message.replace(error.code, 'ENETRESET');
  error.stack &&= error.stack.replace(error.code, 'ENETRESET');
  error.code = 'ENETRESET';
}

export const optionError = (message: string, wrongType: boolean): Error =>
  wrongType
    ? codedError('ERR_INVALID_ARG_TYPE', message, TypeError)
    : codedError('ERR_OUT_OF_RANGE', message, RangeError);

export const badOption = (name: string, expected: string, value: unknown, wrongType: boolean): Error =>
  optionError(`The sdp-net option ${name} must be ${expected}. Received ${inspect(value)}`, wrongType);

/** For an option that is unknown, or that belongs elsewhere. */
export const refusedOption = (message: string): Error =>
  codedError('ERR_INVALID_ARG_VALUE', message, TypeError);

export const rulesError = (message: string): Error => codedError('ERR_SDP_RULES', printable(message));
