// Tells the user when what was asked for is not going to happen.
import { environment, isDisabled } from '../platform/environment.js';
import { unavailable } from '../platform/node-support.js';
import { warnOnce } from '../platform/warn.js';
import { configure } from './configure.js';
import { meantVariable } from './variables.js';

export function warnAboutVariables(): void {
  for (const name of Object.keys(environment())) {
    const meant = meantVariable(name);
    if (meant) warnOnce('SDP_UNKNOWN_VARIABLE', `sdp-net ignores ${name}. Did you mean ${meant}?`, name);
  }
}

/** Other systems than Linux have no addon to miss, and nor does a process that wants only TCP. */
export function warnIfUnavailable(): void {
  if (!unavailable || isDisabled || process.platform !== 'linux' || configure().transports[0] === 'tcp')
    return;
  warnOnce(unavailable.code, `${unavailable.message} Until then, no socket uses SDP.`);
}
