// A rule's host, in either format: any, an address, a subnet or a name.
import { spawnSync } from 'node:child_process';
import { anything, BadLine, subnet, type Test } from './rule.js';

const LOOKUP = `require('dns').lookup(process.argv[1], { all: true }, (error, all) =>
  console.log(error ? error.code : all.map((each) => each.address).join(' ')) || (process.exitCode = error ? 1 : 0))`;

/** Node has no synchronous lookup, so a child asks. Without NODE_OPTIONS, it won't load these rules again. */
function resolve(name: string): Test<string> {
  const { status, stdout, error } = spawnSync(process.execPath, ['-e', LOOKUP, name], {
    env: { ...process.env, NODE_OPTIONS: '' },
    encoding: 'utf8',
    timeout: 30_000,
  });
  if (status !== 0) throw new BadLine(`can't resolve "${name}" (${error?.message ?? stdout.trim()})`);
  const addresses = stdout.trim().split(' ');
  const tests = addresses.map((address) => subnet(address, 1));
  return (address) => tests.some((test) => test(address));
}

/** `resolved` keeps the names that earlier lines have looked up. */
export function parseHost(host: string, minBits: number, resolved: Map<string, Test<string>>): Test<string> {
  if (host === '*') return anything;
  const isName = /^\w[\w.-]{0,253}$/.test(host) && !/^[\d.]+$/.test(host);
  if (!isName) return subnet(host, minBits);
  const test = resolved.get(host) ?? resolve(host);
  resolved.set(host, test);
  return test;
}
