import { BlockList, isIP, SocketAddress } from 'node:net';

export type Role = 'client' | 'server';
export type Use = 'sdp' | 'tcp' | 'both';
export type Test<T> = (value: T) => boolean;

/** One line of either format. */
export interface Rule {
  use: Use;
  role: Role;
  program: Test<string>;
  address: Test<string>;
  port: Test<number>;
}

/** What is wrong with a line. The loader adds the file and the line's number. */
export class BadLine extends Error {}

export const anything = (): boolean => true;

/** Makes a file's text safe for a terminal or a log. */
export function printable(text: string): string {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (char) =>
    char === '\t' ? ' ' : `\\u{${char.codePointAt(0)?.toString(16)}}`,
  );
}

export function expected(what: string, found: string | undefined): BadLine {
  const shown = found === undefined ? 'nothing' : `"${found.slice(0, 80)}"`;
  return new BadLine(`expected ${what}, found ${shown}`);
}

export function parseNumber(text: string | undefined, what: string, min: number, max: number): number {
  if (/^\d+$/.test(text ?? '') && Number(text) >= min && Number(text) <= max) return Number(text);
  throw expected(`${what} from ${min} to ${max}`, text);
}

export function portRange(first: string, last: string): Test<number> {
  const low = parseNumber(first, 'a port', 0, 65535);
  const high = parseNumber(last, 'a port', 0, 65535);
  return (port) => port >= low && port <= high;
}

/** Drops an IPv6 zone, and unwraps an IPv4-mapped address. */
export function plainAddress(text: string): string {
  if (isIP(text) !== 6) return text;
  const { address } = new SocketAddress({ address: text.replace(/%.*/, ''), family: 'ipv6' });
  return address.replace(/^::ffff:(?=\d+\.)/, '');
}

/** Parses `address[/bits]`. The test takes a plain address. */
export function subnet(text: string, minBits: number): Test<string> {
  const [written = '', bits, ...extra] = text.split('/');
  if (!isIP(written) || extra.length > 0) throw expected('an IP address, a subnet or *', text);
  const base = plainAddress(written);
  const version = isIP(base);
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const width = isIP(written) === 4 ? 32 : 128;
  const unwrapped = isIP(written) === version ? 0 : 96;
  const prefix =
    bits === undefined ? width : parseNumber(bits, 'a prefix length', unwrapped || minBits, width);
  const list = new BlockList();
  list.addSubnet(base, prefix - unwrapped, family);
  // BlockList alone would let ::/0 cover IPv4.
  return (address) => isIP(address) === version && list.check(address, family);
}
