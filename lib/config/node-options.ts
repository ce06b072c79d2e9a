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
    const isOwn =
      module.path && dirname(file) === dirname(__dirname) && basename(file).startsWith('register.');
    if (!isOwn && specifier !== 'sdp-net/register') return undefined;
    return flag === '--import' ? pathToFileURL(file).href : file;
  } catch {
    return undefined;
  }
}

/** Gives a function to call on each argument in turn. It gives the pinned form of one that names the preload. */
function pinner(quote: (path: string) => string): (argument: string) => string | undefined {
  let flag: string | undefined;
  return (argument) => {
    const [, ownFlag, ownValue] = FLAG.exec(argument) ?? [];
    const path = flag ? pinned(flag, argument) : ownFlag && ownValue && pinned(ownFlag, ownValue);
    flag = ownValue === undefined ? ownFlag : undefined;
    return path ? `${ownFlag ? `${ownFlag}=` : ''}${quote(path)}` : undefined;
  };
}

/** Gives the preload its full path in what children inherit, and leaves the rest as it was written. */
export function pinPreload(): void {
  const { env, execArgv } = process;
  const pinArgument = pinner(String);
  for (const [index, argument] of execArgv.entries()) execArgv[index] = pinArgument(argument) ?? argument;
  if (!env.NODE_OPTIONS?.includes('register')) return;
  const pinOption = pinner(quoteForNodeOptions);
  env.NODE_OPTIONS = env.NODE_OPTIONS.replace(ARGUMENT, (written) => pinOption(unquote(written)) ?? written);
}
