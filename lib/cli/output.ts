// How the commands print. Text from a peer, a file or another process goes through `printable` or `printJson`.
import { isIPv6 } from 'node:net';
import { styleText } from 'node:util';
import { printable } from '../platform/printable.js';

export { printable };

// The package has no types.
const textTable: (rows: string[][], options: object) => string = require('text-table');

export const print = (text = ''): void => void process.stdout.write(`${text}\n`);
/** It goes to standard error, so that standard output has only the results. */
export const tell = (text: string): void => void process.stderr.write(`sdp-net: ${printable(text)}\n`);

/** JSON.stringify leaves C1 controls and bidirectional overrides as they are. */
export function printJson(value: unknown): void {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  print(
    JSON.stringify(value).replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (char) => char.split('').map(escaped).join('')),
  );
}

export function paint(style: 'bold' | 'dim' | 'green' | 'yellow' | 'red', text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

/** The first row is the heading. `numeric` lists the columns that line up on the right. */
export function table(rows: string[][], numeric: number[] = []): string {
  const align = rows[0]?.map((_, column) => (numeric.includes(column) ? 'r' : 'l'));
  return textTable(rows, { align }).replace(/.*/, (heading) => paint('bold', heading));
}

export const threeDigits = (value: number): string =>
  value.toLocaleString('en', { maximumSignificantDigits: 3 });

export const percent = (part: number, whole: number): string =>
  whole > 0 ? `${Number(((100 * part) / whole).toFixed(1))}%` : '-';

export function byteSize(bytes: number): string {
  const power = [1, 2, 3].filter((each) => bytes >= 1024 ** each).length;
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export function endpoint(address = '?', port: number | string = '?'): string {
  const plain = address.replace(/^::ffff:(?=\d+\.)/, '');
  return isIPv6(plain) ? `[${plain}]:${port}` : `${plain}:${port}`;
}

/** A failed connect, listen or transfer, with what sdp-net knows of its cause. */
export function describeError(error: Error): string {
  const { errors, fallbackReason } = error as { errors?: Error[]; fallbackReason?: { message: string } };
  const message = errors?.map((each) => each.message).join(', ') ?? error.message;
  return fallbackReason ? `${message}. ${fallbackReason.message}` : message;
}
