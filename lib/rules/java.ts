// Java's sdp.conf: ACTION HOST PORTS
import { spawnSync } from 'node:child_process';
import { anything, BadLine, expected, portRange, type Rule, subnet, type Test } from './rule.js';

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

function parseHost(host: string, resolved: Map<string, Test<string>>): Test<string> {
  if (host === '*') return anything;
  const isName = /^\w[\w.-]{0,253}$/.test(host) && !/^[\d.]+$/.test(host);
  if (!isName) return subnet(host, 1);
  const test = resolved.get(host) ?? resolve(host);
  resolved.set(host, test);
  return test;
}

function parsePorts(ports: string): Test<number> {
  const [first, last = first, extra] = ports.split('-').map((bound) => (bound === '*' ? '' : bound));
  if (extra !== undefined) throw expected('PORT, LOW-HIGH or *', ports);
  return portRange(first || '0', last || '65535');
}

/** `resolved` keeps the names that earlier lines have looked up. */
export function parseJava(
  [keyword, host, ports, extra]: string[],
  resolved: Map<string, Test<string>>,
): Rule {
  const action = keyword?.toLowerCase();
  if (action !== 'bind' && action !== 'connect')
    throw expected('bind or connect, as this is a Java file', keyword);
  if (host === undefined) throw expected('a host', host);
  if (ports === undefined) throw expected('PORT, LOW-HIGH or *', ports);
  if (extra !== undefined) throw expected('the end of the line', extra);
  const role = action === 'bind' ? 'server' : 'client';
  return { use: 'sdp', role, program: anything, port: parsePorts(ports), address: parseHost(host, resolved) };
}
