// sdp-net explain: which rule fits an address.
import { lookup } from 'node:dns/promises';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { narrow, rulesAt } from '../config/choice.js';
import type { Decision, Role } from '../config/rules/index.js';
import { configure } from '../net/api.js';
import { EXIT, exactlyOne, parseAddress } from './arguments.js';
import { endpoint, paint, print, printable, printJson } from './output.js';

function describeRule(file: string | null, { use, rule }: Decision): string {
  if (!file) return 'none: there is no rule file (--rules, SDP_RULES or LIBSDP_CONFIG_FILE)';
  return rule ? `${file}, line ${rule.line}: ${rule.text}` : `none in ${file} fits, which means "${use}"`;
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
  const { rules: file, transports } = configure(values.rules ? { rules: values.rules } : {});
  const programs = ['node', basename(values.program ?? 'node')];

  const matches = (await lookup(host, { all: true })).map(({ address }) => {
    const decision: Decision = file
      ? rulesAt(file).match({ role, address, port, namesNoHost, programs })
      : { use: 'both' };
    return { address, ...decision, transports: narrow(transports, decision.use) };
  });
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
