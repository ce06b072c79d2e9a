// An option comes from the socket or server, else configure(), else the environment, else its default.
import { inspect } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import { loadError, native } from '../platform/binding.js';
import { badOption, refusedOption } from '../platform/errors.js';
import { policy } from '../platform/policy.js';
import { OPTIONS } from '../platform/tables.js';
import { rulesAt } from './rules.js';
import { Settings } from './settings.js';
import { checkOption, OPTION_NAMES, type Options, type SdpOptions } from './table.js';
import { optionsFromEnvironment } from './variables.js';

function checkUserExists(user: number | string): void {
  const { variable, expected } = OPTIONS.allowUsers;
  if (typeof user === 'string' && 'message' in policy.readVariables({ [variable]: user }))
    throw badOption('allowUsers', expected, user, false);
}

function check(given: unknown, forSocket: boolean): Partial<Options> {
  if (typeof given !== 'object' || given === null || Array.isArray(given)) {
    throw badOption(forSocket ? 'sdp' : 'passed to configure()', 'an object', given, true);
  }
  const checked: Partial<Options> = {};
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(OPTIONS, name))
      throw refusedOption(
        `Unknown sdp-net option ${inspect(name)}. The options here are: ${OPTION_NAMES.join(', ')}`,
      );
    if (value === undefined) continue;
    const spec = OPTIONS[name as keyof Options];
    if (forSocket && spec.scope !== 'socket')
      throw refusedOption(`The sdp-net option ${name} can only be set by configure() or the environment`);
    if (!isMainThread && spec.scope === 'process')
      throw refusedOption(`The sdp-net option ${name} can only be set on the main thread`);
    Object.assign(checked, { [name]: checkOption(name as keyof Options, value) });
  }
  if (!loadError) checked.allowUsers?.forEach(checkUserExists);
  if (checked.rules) rulesAt(checked.rules, !forSocket);
  return checked;
}

function apply(options: Options): Settings {
  if (!loadError) {
    native.setSpin(options.spinMicroseconds);
    policy.setLimits(options, isMainThread);
  }
  return new Settings(options, true);
}

let current = apply(optionsFromEnvironment());
if (current.options.rules) rulesAt(current.options.rules);

/** Changes the options of this thread's later sockets and servers, and returns all those now in force. */
export function configure(options: Partial<Options> = {}): Options {
  current = apply({ ...current.options, ...check(options, false) });
  return { ...current.options, ...(loadError ? {} : native.getLimits()) };
}

export function checkSdpOptions(given: unknown): SdpOptions | undefined {
  return given === undefined ? undefined : check(given, true);
}

export function settingsFor(own: SdpOptions | undefined): Settings {
  return own ? new Settings({ ...current.options, ...own }, own.transports === undefined) : current;
}
