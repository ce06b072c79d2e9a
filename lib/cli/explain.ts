// sdp-net explain: which rule fits an address.
import { lookup } from 'node:dns/promises';
import { basename } from 'node:path';
import { requireRules } from '../config/rules.js';
import { configure } from '../net/api.js';
import { type Choice, policy } from '../platform/policy.js';
import { EXIT, exactlyOne, parseAddress, parseCommand } from './arguments.js';
import { endpoint, paint, print, printable, printJson } from './output.js';

function describeRule(file: string | null, { use, rule }: Choice): string {
  if (!file) return 'none: there is no rule file (--rules, SDP_RULES or LIBSDP_CONFIG_FILE)';
  return rule ? `${file}, line ${rule.line}: ${rule.text}` : `none in ${file} fits, which means "${use}"`;
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseCommand(args, ['rules', 'server', 'program', 'json']);
  const role = values.server ? 'server' : 'client';
  const given = exactlyOne(positionals, 'HOST:PORT');
  const namesNoHost = role === 'server' && /^\d+$/.test(given);
  const { host, port } = parseAddress(given, values.server ? '::' : 'localhost');
  const options = configure(values.rules ? { rules: values.rules } : {});
  const file = options.rules;
  const profile =
    file && policy.createProfile(options, requireRules(file), ['node', basename(values.program ?? 'node')]);
  const choose = (address: string): Choice =>
    profile
      ? policy.chooseTransports(profile, role === 'server', address, port, namesNoHost)
      : { use: 'both', transports: [...options.transports] };

  const matches = (await lookup(host, { all: true })).map(({ address }) => ({ address, ...choose(address) }));
  if (values.json) printJson({ role, port, file, directDial: options.directDial, matches });
  else {
    for (const match of matches) {
      print(paint('bold', `A ${role} ${values.server ? 'on' : 'of'} ${endpoint(match.address, port)}`));
      print(`  rule        ${printable(describeRule(file, match))}`);
      print(`  transports  ${match.transports.join(values.server ? ', ' : ', then ')}`);
      if (options.directDial && match.transports.includes('rdma'))
        print('  directDial  on: RDMA has no TCP connection, and the other end needs directDial too');
    }
  }
  return EXIT.ok;
}
