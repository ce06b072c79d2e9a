// Whether this thread can use SDP, and if not why.
import { whyNoAddon } from './addon.js';
import { loadError } from './binding.js';
import { isDisabled, otherRuntime } from './environment.js';
import { hookNode } from './joins.js';
import { missingNames } from './node-internals.js';
import { type FallbackReason, reason, reasonFor } from './reasons.js';
import { keepTickShape } from './tick-shape.js';

function examineRuntime(): FallbackReason | undefined {
  if (isDisabled) return reason('SDP_DISABLED');
  if (otherRuntime) {
    return reason('SDP_UNSUPPORTED_NODE', `this is ${otherRuntime}`, [
      "sdp-net needs Node's own internals",
      'Run the program with Node',
    ]);
  }
  return missingNames.length > 0 ? reason('SDP_UNSUPPORTED_NODE', missingNames.join(', ')) : undefined;
}

function startAddon(): FallbackReason | undefined {
  if (loadError) return reason('SDP_NO_ADDON', ...whyNoAddon(loadError));
  keepTickShape();
  const failure = hookNode();
  return failure && reasonFor(failure);
}

/** If it is set, nothing that relies on Node's private names may be loaded. */
export const whyUnsupported = examineRuntime();

/** Set if no socket of this thread can use SDP. */
export const unavailable = whyUnsupported ?? startAddon();
