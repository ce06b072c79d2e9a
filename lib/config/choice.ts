// Which transports one address may use: the options, narrowed by a rule file.
import { loadError } from '../platform/binding.js';
import { debug } from '../platform/channels.js';
import { isDisabled } from '../platform/environment.js';
import { policy } from '../platform/policy.js';
import type { Settings } from './settings.js';
import type { Options } from './table.js';

export type Role = 'client' | 'server';

/** In the order in which they are tried. */
export function transportsFor(
  settings: Settings,
  role: Role,
  address: string,
  port: number,
  namesNoHost = false,
): Options['transports'] {
  if (isDisabled) return ['tcp'];
  if (!settings.ruleFile || loadError) return settings.options.transports;
  const { use, rule, transports } = policy.chooseTransports(
    settings.profile,
    role === 'server',
    address,
    port,
    namesNoHost,
  );
  debug('%s %s port %d: use %s, by %s', role, address, port, use, rule ? `line ${rule.line}` : 'default');
  return transports;
}
