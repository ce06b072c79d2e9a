// An option comes from the socket or server, else configure(), else the environment, else its default.
import { isMainThread } from 'node:worker_threads';
import { loadError, native } from '../platform/binding.js';
import { badOption, misplacedOption, unknownOption } from '../platform/errors.js';
import { rulesAt } from './choice.js';
import { Settings } from './settings.js';
import { environmentName, OPTION_NAMES, type Options, type SdpOptions, SPECS } from './table.js';
import { environment } from './variables.js';

function check(given: unknown, forSocket: boolean): Partial<Options> {
  if (typeof given !== 'object' || given === null || Array.isArray(given)) {
    throw badOption(forSocket ? 'sdp' : 'passed to configure()', 'an object', given, true);
  }
  const checked: Partial<Options> = {};
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(SPECS, name)) throw unknownOption(name, OPTION_NAMES);
    if (value === undefined) continue;
    const spec = SPECS[name as keyof Options];
    if (forSocket && spec.scope !== 'socket')
      throw misplacedOption(name, 'by configure() or the environment');
    if (!isMainThread && spec.scope === 'process') throw misplacedOption(name, 'on the main thread');
    Object.assign(checked, { [name]: spec.check(name, value) });
  }
  if (checked.rules) rulesAt(checked.rules, !forSocket);
  return checked;
}

/** A quarter of what the process may really use, if that is less than `most`. */
function defaultMemoryLimit(most: number): number {
  if (loadError) return most;
  const allowed = Math.min(
    process.constrainedMemory() || Number.POSITIVE_INFINITY,
    native.addressSpaceLeft(),
  );
  return Math.min(most, Math.floor(allowed / 4));
}

function fromEnvironment(): Options {
  const env = environment();
  const entries = OPTION_NAMES.map((name) => {
    const variable = environmentName(name);
    const text = env[variable]?.trim();
    return [name, text ? SPECS[name].check(variable, SPECS[name].fromText(text)) : SPECS[name].initial];
  });
  const options: Options = Object.fromEntries(entries);
  if (!env.SDP_MEMORY_LIMIT?.trim()) options.memoryLimit = defaultMemoryLimit(options.memoryLimit);
  options.rules ??= env.LIBSDP_CONFIG_FILE || null;
  if (options.rules) rulesAt(options.rules);
  return options;
}

function apply(options: Options): Settings {
  if (!loadError) {
    native.setTiming(options.spinMicroseconds, options.exitLinger);
    native.setLimits(options.memoryLimit, options.maxLargeSockets, options.maxBacklog, isMainThread);
  }
  return new Settings(options, true);
}

let current = apply(fromEnvironment());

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
