// Every option: its default, its range, and where it may be set. docs/api.md describes them.
import { resolve } from 'node:path';
import { badOption } from '../platform/errors.js';

export interface Options {
  transports: readonly ('shm' | 'rdma' | 'tcp')[];
  fallbackDelay: number;
  cmResponseTimeout: number;
  maxCmRetries: number;
  cmAcceptTimeout: number;
  resumeTimeout: number;
  ackTimeout: number;
  retryCount: number;
  rnrRetryCount: number;
  tos: number;
  responderResources: number;
  initiatorDepth: number;
  recvWindow: number;
  rcvbufScale: number;
  maxRecvSize: number;
  zeroCopyThreshold: number;
  allowUsers: readonly number[];
  directory: string | null;
  unixPaths: boolean;
  warnOnFallback: boolean;
  rules: string | null;
  exitLinger: number;
  spinMicroseconds: number;
  maxBacklog: number;
  maxLargeSockets: number;
  memoryLimit: number;
}

type ThreadOption = 'exitLinger' | 'spinMicroseconds' | 'maxBacklog' | 'maxLargeSockets' | 'memoryLimit';
/** What the `sdp` option of one socket or server may hold. */
export type SdpOptions = Partial<Omit<Options, ThreadOption>>;

export interface Spec<T> {
  scope: 'socket' | 'thread' | 'process';
  initial: T;
  /** Throws unless `value` will do. `name` is as the user wrote it. */
  check(name: string, value: unknown): T;
  fromText(text: string): unknown;
}

const KiB = 1024;
const MiB = 1024 * KiB;
const DAY = 24 * 3600 * 1000;

const numberOrText = (text: string): unknown => (/^\d+$/.test(text) ? Number(text) : text);
const splitList = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);

function integer(
  initial: number,
  min: number,
  max: number,
  scope: Spec<number>['scope'] = 'socket',
): Spec<number> {
  return {
    scope,
    initial,
    fromText: numberOrText,
    check(name, value) {
      if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
      throw badOption(name, `an integer from ${min} to ${max}`, value, typeof value !== 'number');
    },
  };
}

const TRANSPORTS = Object.freeze(['shm', 'rdma', 'tcp'] as const);

const transports: Spec<Options['transports']> = {
  scope: 'socket',
  initial: TRANSPORTS,
  fromText: (text) => splitList(text.toLowerCase()),
  check(name, value) {
    if (Array.isArray(value) && value.length > 0 && value.every((item) => TRANSPORTS.includes(item))) {
      return Object.freeze(TRANSPORTS.filter((transport) => value.includes(transport)));
    }
    throw badOption(name, `a list of one or more of ${TRANSPORTS.join(', ')}`, value, !Array.isArray(value));
  },
};

const allowUsers: Spec<Options['allowUsers']> = {
  scope: 'socket',
  initial: Object.freeze([]),
  fromText: (text) => splitList(text).map(numberOrText),
  check(name, value) {
    if (
      Array.isArray(value) &&
      value.every((uid) => Number.isInteger(uid) && uid >= 0 && uid < 2 ** 32 - 1)
    ) {
      return Object.freeze([...value]);
    }
    throw badOption(name, 'a list of numeric user ids', value, !Array.isArray(value));
  },
};

const rules: Spec<Options['rules']> = {
  scope: 'socket',
  initial: null,
  fromText: (text) => text,
  check(name, value) {
    if (value === null || typeof value === 'string') return value;
    throw badOption(name, 'the path of a rule file, or null', value, true);
  },
};

const directory: Spec<Options['directory']> = {
  scope: 'socket',
  initial: null,
  fromText: (text) => text,
  check(name, value) {
    if (value === null) return value;
    if (typeof value === 'string' && value && !value.includes('\0')) return resolve(value);
    throw badOption(name, 'the path of a folder, or null', value, typeof value !== 'string');
  },
};

const flag: Spec<boolean> = {
  scope: 'socket',
  initial: false,
  fromText: (text) => (/^(0|1|true|false)$/i.test(text) ? /^(1|true)$/i.test(text) : text),
  check(name, value) {
    if (typeof value === 'boolean') return value;
    throw badOption(name, 'true or false', value, true);
  },
};

export const SPECS: { [Name in keyof Options]: Spec<Options[Name]> } = {
  transports,
  fallbackDelay: integer(20, 0, DAY),
  cmResponseTimeout: integer(20, 0, 31),
  maxCmRetries: integer(15, 0, 100),
  cmAcceptTimeout: integer(20, 0, 31),
  resumeTimeout: integer(60_000, 0, DAY),
  ackTimeout: integer(17, 0, 31),
  retryCount: integer(7, 0, 7),
  // Credits rule out a receiver that is not ready, so this is only a margin for other implementations.
  rnrRetryCount: integer(3, 0, 7),
  tos: integer(0, 0, 255),
  responderResources: integer(255, 0, 255),
  initiatorDepth: integer(255, 0, 255),
  recvWindow: integer(64 * KiB, 1, 64 * MiB),
  rcvbufScale: integer(64, 1, 1024),
  maxRecvSize: integer(64 * KiB, 2 * KiB, MiB),
  zeroCopyThreshold: integer(MiB, 0, 2 ** 32 - 1),
  allowUsers,
  directory,
  unixPaths: flag,
  warnOnFallback: flag,
  rules,
  exitLinger: integer(1000, 0, DAY, 'thread'),
  spinMicroseconds: integer(200, 0, 1_000_000, 'thread'),
  maxBacklog: integer(1024, 1, 65535, 'process'),
  maxLargeSockets: integer(65_536, 0, 2 ** 32 - 1, 'process'),
  memoryLimit: integer(1024 * MiB, 0, Number.MAX_SAFE_INTEGER, 'process'),
};

export const OPTION_NAMES = Object.keys(SPECS) as (keyof Options)[];

export function environmentName(name: keyof Options): string {
  return `SDP_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}
