// Node looks for a preload from the working directory, so a child in another folder would die for want of it.
import { createRequire } from 'node:module';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { pathToFileURL } from 'node:url';

// As Node splits it: at spaces outside double quotes, within which a backslash escapes.
const ARGUMENT = /(?:"(?:\\.|[^"\\])*"|[^ "])+/gs;
const FLAG = /^(--require|--import|-r)(?:=(.*))?$/s;

export const quoteForNodeOptions = (text: string): string => `"${text.replace(/["\\]/g, '\\$&')}"`;
const unquote = (text: string): string =>
  text.replace(/"((?:\\.|[^"\\])*)"/gs, (_, inner) => inner.replace(/\\(.)/gs, '$1'));

/** Undefined unless `specifier` is relative, and leads to sdp-net's preload. */
function pinned(flag: string, specifier: string): string | undefined {
  if (isAbsolute(specifier) || specifier.startsWith('file:') || !specifier.includes('register'))
    return undefined;
  try {
    const file = createRequire(join(process.cwd(), 'any.js')).resolve(specifier);
    const isOwn = dirname(file) === dirname(__dirname) && basename(file).startsWith('register.');
    if (!isOwn && specifier !== 'sdp-net/register') return undefined;
    return flag === '--import' ? pathToFileURL(file).href : file;
  } catch {
    return undefined;
  }
}

/** Gives the preload in NODE_OPTIONS its full path, and leaves the rest as it was written. */
export function pinPreload(): void {
  let flag: string | undefined;
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS?.replace(ARGUMENT, (written) => {
    const argument = unquote(written);
    const [, ownFlag, ownValue] = FLAG.exec(argument) ?? [];
    const path = flag ? pinned(flag, argument) : ownFlag && ownValue && pinned(ownFlag, ownValue);
    flag = ownValue === undefined ? ownFlag : undefined;
    return path ? `${ownFlag ? `${ownFlag}=` : ''}${quoteForNodeOptions(path)}` : written;
  });
}
