// sdp-net doctor --verify: a self-test between two hosts, whose report can be pasted into a bug.
import { once } from 'node:events';
import type { Options } from '../../net/api.js';
import { codedError } from '../../platform/errors.js';
import { type Address, EXIT } from '../arguments.js';
import { measureBoth, type Result, tabulate } from '../bench.js';
import { paint, print, printable, printJson } from '../output.js';
import { type Open, withConnections } from '../sockets.js';
import { encodeRequest, Service } from '../workloads/protocol.js';
import { type Check, checkOf, printCheck } from './check.js';
import { describeHost } from './describe-host.js';
import { TRIALS, type Trial } from './trials.js';

interface Plan {
  transports: Options['transports'];
  milliseconds: number;
  timeout: number;
  json: boolean | undefined;
}

const WRITE_SIZE = 65536;
const LONGEST_DESCRIPTION = 4096;

async function describeServer(open: Open): Promise<string[]> {
  const socket = open();
  socket.write(encodeRequest(Service.Describe));
  let text = '';
  for await (const chunk of socket.setEncoding('utf8')) {
    text += chunk;
    if (text.length > LONGEST_DESCRIPTION) break;
  }
  if (text.startsWith('sdp-net ') && text.length <= LONGEST_DESCRIPTION) return text.split('\n');
  throw codedError('EPROTO', 'That server is not `sdp-net doctor --verify --listen`');
}

const connects: Trial = async (open) => {
  const socket = open();
  await once(socket, 'connect');
  const { transport, ackTimeout, retryCount, initiatorDepth, responderResources } = socket.sdpInfo?.() ?? {};
  const depths = `Read depths ${initiatorDepth} and ${responderResources}`;
  return transport === 'rdma' ? `rdma, ACK timeout ${ackTimeout}, ${retryCount} retries, ${depths}` : 'shm';
};

export async function verify(address: Address, plan: Plan): Promise<number> {
  const { transports, milliseconds, timeout } = plan;
  // This goes over TCP, so that the report has both hosts even if SDP fails.
  const server = await withConnections({ ...address, sdp: { transports: ['tcp'] } }, timeout, describeServer);
  const hosts = { client: describeHost(), server };
  if (!plan.json) {
    for (const [role, lines] of Object.entries(hosts)) {
      for (const [i, line] of lines.entries()) print(`${(i === 0 ? role : '').padEnd(8)}${printable(line)}`);
    }
    print();
  }

  const checks: Check[] = [];
  const run = async (name: string, trial: Trial): Promise<boolean> => {
    const target = { ...address, sdp: { transports } };
    const finding = withConnections(target, 2 * milliseconds + timeout, (open) => trial(open, milliseconds));
    const check = await checkOf(name, finding);
    checks.push(check);
    if (!plan.json) printCheck(check);
    return check.status === 'ok';
  };
  let benchmark: [Result, Result] | undefined;
  if (await run('connection', connects)) {
    for (const [name, trial] of Object.entries(TRIALS)) await run(name, trial);
    await run('benchmark', async () => {
      benchmark = await measureBoth(address, { ...plan, size: WRITE_SIZE, quiet: true });
      return 'every byte checked, on SDP and on TCP';
    });
  }

  const passed = checks.every(({ status }) => status !== 'failed');
  if (plan.json) printJson({ passed, ...hosts, checks, benchmark });
  else {
    if (benchmark) print(`\n${tabulate(benchmark, WRITE_SIZE)}`);
    print();
    print(passed ? paint('green', 'Passed.') : `${paint('red', 'Failed.')} Paste all of this into a bug.`);
  }
  return passed ? EXIT.ok : EXIT.failed;
}
