// Picks what serves this thread: another copy that was preloaded, sdp-net itself, or plain net. Only that is loaded.
import type { Runtime } from './net/preload.js';
import { preloadedApi } from './platform/copies.js';

export type Api = typeof import('./net/api.js');

let own: { api: object; runtime(): Runtime } | undefined;

function loadOwn(): NonNullable<typeof own> {
  if (own) return own;
  const {
    whyUnsupported,
  }: typeof import('./platform/node-support.js') = require('./platform/node-support.js');
  const plain: Runtime | undefined = whyUnsupported && require('./net/plain.js').plainNet(whyUnsupported);
  own = {
    api: plain?.api ?? require('./net/api.js'),
    runtime: () => plain ?? require('./net/runtime.js').runtime,
  };
  const warnings: typeof import('./config/warnings.js') = require('./config/warnings.js');
  warnings.warnAboutVariables();
  warnings.warnIfUnavailable();
  return own;
}

/** One copy then has all the sockets, counters and options. */
export const loadApi = (): Api => (preloadedApi() ?? loadOwn().api) as Api;

export const preloadRuntime = (): Runtime => ({ ...loadOwn().runtime(), api: loadOwn().api });
