// Every error that sdp-net makes itself. Those of a connect or a write are made by node:net.
import { constants } from 'node:os';
import { getSystemErrorName, inspect } from 'node:util';
import { printable } from './printable.js';

/** Negative, as libuv's are. */
export const errno = (code: keyof typeof constants.errno): number => -constants.errno[code];

export function errnoError(number: number, syscall: string, detail = ''): NodeJS.ErrnoException {
  const code = getSystemErrorName(number);
  const error = new Error(`${syscall} ${code}${detail && ` (${detail})`}`);
  return Object.assign(error, { errno: number, code, syscall });
}

/** libuv has no name for ENETRESET, which a removed RDMA device gives. */
export function nameUnknownErrno(error: NodeJS.ErrnoException | null): void {
  if (error?.errno !== errno('ENETRESET') || error.code !== getSystemErrorName(error.errno)) return;
  error.message = error.message.replace(error.code, 'ENETRESET');
  error.stack &&= error.stack.replace(error.code, 'ENETRESET');
  error.code = 'ENETRESET';
}

export function unknownOption(name: string, known: string[]): TypeError {
  const message = `Unknown sdp-net option ${inspect(name)}. The options here are: ${known.join(', ')}`;
  return Object.assign(new TypeError(message), { code: 'ERR_INVALID_ARG_VALUE' });
}

export function optionError(message: string, wrongType: boolean): Error {
  return wrongType
    ? Object.assign(new TypeError(message), { code: 'ERR_INVALID_ARG_TYPE' })
    : Object.assign(new RangeError(message), { code: 'ERR_OUT_OF_RANGE' });
}

export const badOption = (name: string, expected: string, value: unknown, wrongType: boolean): Error =>
  optionError(`The sdp-net option ${name} must be ${expected}. Received ${inspect(value)}`, wrongType);

export const rulesError = (message: string): Error =>
  Object.assign(new Error(printable(message)), { code: 'ERR_SDP_RULES' });

export function misplacedOption(name: string, where: string): TypeError {
  const message = `The sdp-net option ${name} can only be set ${where}`;
  return Object.assign(new TypeError(message), { code: 'ERR_INVALID_ARG_VALUE' });
}

export function cannotFeedSyncChild(index: number): TypeError {
  const message =
    `An SDP socket cannot be stdio[${index}] of a synchronous child, only its stdout or stderr. ` +
    "Use spawn(), or give its server or connect() the option sdp: { transports: ['tcp'] }";
  return Object.assign(new TypeError(message), { code: 'ERR_INVALID_ARG_VALUE' });
}
