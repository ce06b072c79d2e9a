// Rule files, which the addon reads. See docs/internals/rule-files.md.
import { loadError } from '../platform/binding.js';
import { isDisabled } from '../platform/environment.js';
import { rulesError } from '../platform/errors.js';
import { policy, type Rules } from '../platform/policy.js';
import { printable } from '../platform/printable.js';
import { warnOnce } from '../platform/warn.js';

const loaded = new Map<string, Rules>();

/** A file is read once, unless `reread`. One that is refused gives an error whose code is ERR_SDP_RULES. */
export function requireRules(path: string, reread = false): Rules {
  if (loadError)
    throw rulesError(`Rule file ${path}: can't be read without the addon (${loadError.message})`);
  const rules = (!reread && loaded.get(path)) || policy.loadRules(path);
  if (typeof rules === 'string') throw rulesError(rules);
  loaded.set(path, rules);
  return rules;
}

/** The same, but without the addon the program runs on, and a warning says that it has no rules. */
export function rulesAt(path: string, reread = false): Rules | undefined {
  if (!loadError) return requireRules(path, reread);
  if (isDisabled) return undefined;
  const message = `sdp-net has no addon here, so it ignores the rule file ${path}. Even a "use sdp" rule gives TCP.`;
  warnOnce('SDP_RULES_IGNORED', printable(message));
  return undefined;
}
