// The variables that give one program sdp-net.
import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { quoteForNodeOptions } from '../../config/node-options.js';
import { findLibrary } from '../library.js';
import { unlessGone } from './proc.js';
import type { Program } from './programs.js';

export type Variables = Record<string, string>;

export const PRELOAD = require.resolve('../../register.js');

/** The library suits a program of which nothing is known, since Node works under it too. */
export function loadingVariable({ isNode }: Program): Variables {
  const library = findLibrary();
  if (!isNode) return { LD_PRELOAD: typeof library === 'string' ? library : 'libsdp-net.so' };
  return { NODE_OPTIONS: `--require ${/[ "\\]/.test(PRELOAD) ? quoteForNodeOptions(PRELOAD) : PRELOAD}` };
}

/** As a shell and systemd's Environment= both take them. */
export const asAssignments = (variables: Variables): string =>
  Object.entries(variables)
    .map(
      ([name, value]) =>
        `${name}=${/^[\w,./:@+-]+$/.test(value) ? value : `'${value.replaceAll("'", "'\\''")}'`}`,
    )
    .join(' ');

export function isOpenToEveryone(path: string): boolean {
  const status = unlessGone(() => statSync(path));
  const mayUse = ((status?.mode ?? 0) & (status?.isDirectory() ? 0o001 : 0o004)) !== 0;
  return mayUse && (path === '/' || isOpenToEveryone(dirname(path)));
}
