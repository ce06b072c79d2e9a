// sdp-net explain: which rule fits an address.
import { lookup } from 'node:dns/promises';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import type { Role } from '../config/choice.js';
import { requireRules } from '../config/rules.js';
import type { Options } from '../config/table.js';
import { configure } from '../net/api.js';
import { type Choice, policy } from '../platform/policy.js';
import { EXIT, exactlyOne, parseAddress } from './arguments.js';
import { endpoint, paint, print, printable, printJson } from './output.js';

function describeRule(file: string | null, { use, rule }: Choice): string {
  if (!file) return 'none: there is no rule file (--rules, SDP_RULES or LIBSDP_CONFIG_FILE)';
  return rule ? `${file}, line ${rule.line}: ${rule.text}` : `none in ${file} fits, which means "${use}"`;
}

function chooser(options: Options, program: string, role: Role, namesNoHost: boolean) {
  if (!options.rules) return (): Choice => ({ use: 'both', transports: [...options.transports] });
  const rules = requireRules(options.rules);
  const profile = policy.createProfile(options, rules, ['node', basename(program)]);
  return (address: string, port: number): Choice => {
    const choice = policy.chooseTransports(profile, role === 'server', address, port, namesNoHost);
    if (choice.rule) choice.rule.text = printable(choice.rule.text);
    return choice;
  };
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      rules: { type: 'string' },
      server: { type: 'boolean' },
      program: { type: 'string' },
      json: { type: 'boolean' },
    },
  });
  const role: Role = values.server ? 'server' : 'client';
  const given = exactlyOne(positionals, 'HOST:PORT');
  const namesNoHost = role === 'server' && /^\d+$/.test(given);
  const { host, port } = parseAddress(given, values.server ? '::' : 'localhost');
  const options = configure(values.rules ? { rules: values.rules } : {});
  const file = options.rules;
  const choose = chooser(options, values.program ?? 'node', role, namesNoHost);

  const matches = (await lookup(host, { all: true })).map(({ address }) => ({
    address,
    ...choose(address, port),
  }));
  if (values.json) printJson({ role, port, file, matches });
  else {
    for (const match of matches) {
      print(paint('bold', `A ${role} ${values.server ? 'on' : 'of'} ${endpoint(match.address, port)}`));
      print(`  rule        ${printable(describeRule(file, match))}`);
      print(`  transports  ${match.transports.join(values.server ? ', ' : ', then ')}`);
    }
  }
  return EXIT.ok;
}
