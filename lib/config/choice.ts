// Which transports one address may use: the options, narrowed by a rule file.
import { debug } from '../platform/channels.js';
import { programNames } from './program.js';
import { loadRules, type Role, type Rules, type Use } from './rules/index.js';
import type { Settings } from './settings.js';
import type { Options } from './table.js';

const loaded = new Map<string, Rules>();

/** A file is read once, unless `reread`. */
export function rulesAt(path: string, reread = false): Rules {
  const rules = (!reread && loaded.get(path)) || loadRules(path);
  loaded.set(path, rules);
  return rules;
}

/** In the order in which they are tried. */
export function transportsFor(
  settings: Settings,
  role: Role,
  address: string,
  port: number,
  namesNoHost = false,
): Options['transports'] {
  const { rules, transports } = settings.options;
  if (!rules || !settings.followsRules) return transports;
  const { use, rule } = rulesAt(rules).match({ role, address, port, namesNoHost, programs: programNames() });
  debug('%s %s port %d: use %s, by %s', role, address, port, use, rule ? `line ${rule.line}` : 'default');
  return narrow(transports, use);
}

/** What a rule leaves of `transports`. */
export function narrow(transports: Options['transports'], use: Use): Options['transports'] {
  if (use === 'tcp') return ['tcp'];
  if (use === 'both') return transports;
  const sdp = transports.filter((transport) => transport !== 'tcp');
  return sdp.length > 0 ? sdp : ['shm', 'rdma'];
}
