// sdp-net doctor --verify: a self-test between two hosts, whose report can be pasted into a bug.
import { once } from 'node:events';
import { connect, type Options, type Socket } from '../../net/api.js';
import { type Address, EXIT } from '../arguments.js';
import { compare, type Result, tabulate } from '../bench.js';
import { createBenchServer } from '../bench-server.js';
import { describeError, paint, print, printable, printJson, tell } from '../output.js';
import { describeListener, limit, listen } from '../sockets.js';
import { encodeRequest, Service } from '../workloads/protocol.js';
import { type Check, printCheck } from './check.js';
import { describeHost } from './describe-host.js';
import { type Setting, TRIALS, type Trial } from './trials.js';

export interface Plan {
  transports: Options['transports'];
  milliseconds: number;
  timeout: number;
  json: boolean | undefined;
}

const WRITE_SIZE = 65536;
const LONGEST_DESCRIPTION = 4096;

export async function serveVerification(address: Address, { transports, json }: Plan): Promise<number> {
  const server = createBenchServer(transports, describeHost());
  const port = await listen(server, address);
  if (json) printJson({ port, transports: server.transports });
  else tell(`${describeListener(server)}. On the other host, run: sdp-net doctor --verify THIS_HOST:${port}`);
  return EXIT.ok;
}

/** Over TCP, so that the report has both hosts even if SDP fails. */
async function describeServer(address: Address, timeout: number): Promise<string[]> {
  const socket = limit(connect({ ...address, sdp: { transports: ['tcp'] } }), timeout);
  socket.write(encodeRequest({ service: Service.Describe, size: 1, milliseconds: 0 }));
  let text = '';
  for await (const chunk of socket.setEncoding('utf8')) {
    text += chunk;
    if (text.length > LONGEST_DESCRIPTION) break;
  }
  if (text.startsWith('sdp-net ') && text.length <= LONGEST_DESCRIPTION) return text.split('\n');
  throw Object.assign(new Error('That server is not `sdp-net doctor --verify --listen`'), { code: 'EPROTO' });
}

/** Whatever the trial opened is closed after it. */
async function attempt(name: string, trial: Trial, address: Address, plan: Plan): Promise<Check> {
  const { transports, milliseconds, timeout } = plan;
  const sockets = new Set<Socket>();
  const open: Setting['open'] = (sdp) => {
    const socket = limit(connect({ ...address, sdp: { ...sdp, transports } }), 2 * milliseconds + timeout);
    sockets.add(socket);
    // The trial finds the error when it next uses the socket.
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  };
  try {
    const result = await trial({ open, milliseconds });
    return typeof result === 'string' ? { name, status: 'ok', detail: result } : { name, ...result };
  } catch (error) {
    return { name, status: 'failed', detail: describeError(error as Error) };
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}

const connects: Trial = async ({ open }) => {
  const socket = open();
  await once(socket, 'connect');
  const { transport, ackTimeout, retryCount, initiatorDepth, responderResources } = socket.sdpInfo?.() ?? {};
  const depths = `Read depths ${initiatorDepth} and ${responderResources}`;
  return transport === 'rdma' ? `rdma, ACK timeout ${ackTimeout}, ${retryCount} retries, ${depths}` : 'shm';
};

export async function verify(address: Address, plan: Plan): Promise<number> {
  const hosts = { client: describeHost(), server: await describeServer(address, plan.timeout) };
  if (!plan.json) {
    for (const [role, lines] of Object.entries(hosts)) {
      for (const [i, line] of lines.entries()) print(`${(i === 0 ? role : '').padEnd(8)}${printable(line)}`);
    }
    print();
  }

  const checks: Check[] = [];
  const run = async (name: string, trial: Trial): Promise<boolean> => {
    const check = await attempt(name, trial, address, plan);
    checks.push(check);
    if (!plan.json) printCheck(check);
    return check.status === 'ok';
  };
  let benchmark: [Result, Result] | undefined;
  if (await run('connection', connects)) {
    for (const [name, trial] of Object.entries(TRIALS)) await run(name, trial);
    await run('benchmark', async () => {
      benchmark = await compare(address, { ...plan, size: WRITE_SIZE, quiet: true });
      return 'every byte checked, on SDP and on TCP';
    });
  }

  const passed = checks.every(({ status }) => status !== 'failed');
  if (plan.json) printJson({ passed, ...hosts, checks, benchmark });
  else {
    if (benchmark) print(`\n${tabulate(benchmark, WRITE_SIZE)}`);
    print(
      `\n${passed ? paint('green', 'Passed.') : `${paint('red', 'Failed.')} Paste all of this into a bug.`}`,
    );
  }
  return passed ? EXIT.ok : EXIT.failed;
}
