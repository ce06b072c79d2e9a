// The types of the options, and the checks of values that JavaScript gives. native/socket/options.def lists them.
import { resolve } from 'node:path';
import { badOption } from '../platform/errors.js';
import { OPTIONS } from '../platform/tables.js';

interface Types {
  Integer: number;
  Flag: boolean;
  Transports: readonly ('shm' | 'rdma' | 'tcp')[];
  Users: readonly (number | string)[];
  Folder: string | null;
  File: string | null;
}

type Table = typeof OPTIONS;
type Name = keyof Table;
type SocketOption = { [Each in Name]: Table[Each]['scope'] extends 'socket' ? Each : never }[Name];

export interface Options extends OptionValues {}
type OptionValues = { -readonly [Each in Name]: Types[Table[Each]['type']] };
/** What the `sdp` option of one socket or server may hold. */
export type SdpOptions = Partial<Pick<Options, SocketOption>>;

export const OPTION_NAMES = Object.keys(OPTIONS) as Name[];
export const environmentName = (name: Name): string => OPTIONS[name].variable;

const TRANSPORTS = Object.freeze(['shm', 'rdma', 'tcp'] as const);
const INITIAL = { Flag: false, Transports: TRANSPORTS, Users: Object.freeze([]), Folder: null, File: null };

export function defaultOf(name: Name): Options[Name] {
  const spec = OPTIONS[name];
  return spec.type === 'Integer' ? spec.initial : INITIAL[spec.type];
}

const isIntegerIn = (value: unknown, min: number, max: number): value is number =>
  typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max;

const isUser = (value: unknown): boolean =>
  typeof value === 'string' ? /^[^\s,\0]+$/.test(value) : isIntegerIn(value, 0, 2 ** 32 - 2);

function checked(spec: Table[Name], value: unknown, label: string): Options[Name] {
  if (spec.type === 'Integer') {
    if (isIntegerIn(value, spec.min, spec.max)) return value;
    throw badOption(label, `an integer from ${spec.min} to ${spec.max}`, value, typeof value !== 'number');
  }
  const refusal = (hasRightType = false) => badOption(label, spec.expected, value, !hasRightType);
  switch (spec.type) {
    case 'Flag':
      if (typeof value === 'boolean') return value;
      throw refusal();
    case 'Transports':
      if (Array.isArray(value) && value.length > 0 && value.every((item) => TRANSPORTS.includes(item)))
        return Object.freeze(TRANSPORTS.filter((transport) => value.includes(transport)));
      throw refusal(Array.isArray(value));
    case 'Users':
      if (Array.isArray(value) && value.every(isUser)) return Object.freeze([...value]);
      throw refusal(Array.isArray(value));
    case 'Folder':
      if (value === null) return value;
      if (typeof value === 'string' && value && !value.includes('\0')) return resolve(value);
      throw refusal(typeof value === 'string');
    case 'File':
      if (value === null || typeof value === 'string') return value;
      throw refusal();
  }
}

/** Throws unless `value` will do. `label` is the option's name as the user wrote it. */
export const checkOption = <Each extends Name>(
  name: Each,
  value: unknown,
  label: string = name,
): Options[Each] => checked(OPTIONS[name], value, label) as Options[Each];

/** For the command line, and where there is no addon to read SDP_TRANSPORTS. */
export const transportsFromText = (label: string, text: string): Options['transports'] =>
  checkOption('transports', text.toLowerCase().match(/[^\s,]+/g) ?? [], label);
