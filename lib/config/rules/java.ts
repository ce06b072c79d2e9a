// Java's sdp.conf: ACTION HOST PORTS
import { parseHost } from './host.js';
import { anything, expected, portRange, type Rule, type Test } from './rule.js';

function parsePorts(ports: string): Test<number> {
  const [first, last = first, extra] = ports.split('-').map((bound) => (bound === '*' ? '' : bound));
  if (extra !== undefined) throw expected('PORT, LOW-HIGH or *', ports);
  return portRange(first || '0', last || '65535');
}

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
  return {
    use: 'sdp',
    role,
    program: anything,
    port: parsePorts(ports),
    address: parseHost(host, 1, resolved),
  };
}
