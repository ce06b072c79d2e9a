// Picks what serves this thread: another copy that was preloaded, sdp-net itself, or plain net. Only that is loaded.
import { pinPreload } from './config/node-options.js';
import { otherRuntime } from './platform/addon.js';
import { claimPreload, preloadedApi } from './platform/copies.js';

export type Api = typeof import('./net/api.js');

let own: { api: Api; preload(): void } | undefined;

function loadOwn(): NonNullable<typeof own> {
  if (own) return own;
  const {
    whyUnsupported,
  }: typeof import('./platform/node-support.js') = require('./platform/node-support.js');
  own = whyUnsupported
    ? require('./net/plain.js').plainNet(whyUnsupported)
    : { api: require('./net/api.js'), preload: () => require('./net/preload.js') };
  const warnings: typeof import('./config/warnings.js') = require('./config/warnings.js');
  warnings.warnAboutVariables();
  warnings.warnIfUnavailable();
  return own as NonNullable<typeof own>;
}

/** One copy then has all the sockets, counters and options. */
export const loadApi = (): Api => (preloadedApi() as Api | undefined) ?? loadOwn().api;

/** NODE_OPTIONS and the command line may name different copies. Only the first is loaded. */
export function preload(): void {
  if (!otherRuntime) pinPreload();
  if (claimPreload(() => loadOwn().api)) loadOwn().preload();
}
