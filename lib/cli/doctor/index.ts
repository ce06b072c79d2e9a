// sdp-net doctor: what this machine can use, and the fix for what it can't.
import { meantVariable, VARIABLES } from '../../config/variables.js';
import { configure, devices } from '../../net/api.js';
import { unavailable } from '../../platform/node-support.js';
import {
  atMostOne,
  EXIT,
  exactlyOne,
  parseAddress,
  parseCommand,
  parseSeconds,
  parseTransports,
  UsageError,
} from '../arguments.js';
import { sdpTransports } from '../bench.js';
import { parseBenchAddress, serveBench } from '../bench-server.js';
import { paint, print, printJson } from '../output.js';
import { type Check, printCheck } from './check.js';
import { describeHost } from './describe-host.js';
import { checkTransport } from './loopback.js';
import { examinePeer } from './peer.js';
import { activeAdapters, checkRdmaSetup, REBUILD } from './rdma.js';
import { verify } from './verify.js';

const LOOPBACK = '127.0.0.1';

function checkAddon(): Check {
  const name = 'sdp-net';
  const { version } = require('../../../package.json');
  const { platform, arch } = process;
  if (!unavailable)
    return { name, status: 'ok', detail: `${version} on Node ${process.version}, ${platform}-${arch}` };
  const mendable = platform === 'linux' && unavailable.code === 'SDP_NO_ADDON';
  const fix = mendable ? ['With g++, make and Python installed:', REBUILD] : [];
  return { name, status: 'failed', detail: unavailable.message, fix };
}

/** A forgotten or misspelt variable explains many a surprise. */
function* checkEnvironment(): Generator<Check> {
  const name = 'environment';
  const { env } = process;
  const set = Object.keys(env).filter((key) => (/^(LIB)?SDP_/.test(key) || meantVariable(key)) && env[key]);
  const settings = set.filter((key) => VARIABLES.includes(key)).map((key) => `${key}=${env[key]}`);
  const status = configure().transports[0] === 'tcp' ? 'warning' : 'ok';
  if (settings.length > 0) yield { name, status, detail: settings.join(' ') };
  const unknown = set.filter((key) => !VARIABLES.includes(key));
  const fix = unknown.filter(meantVariable).map((key) => `Rename ${key} to ${meantVariable(key)}.`);
  const detail = `sdp-net has no setting ${unknown.join(' or ')}`;
  if (unknown.length > 0) yield { name, status: 'warning', detail, ...(fix.length > 0 && { fix }) };
}

async function* examine(timeout: number): AsyncGenerator<Check> {
  yield checkAddon();
  yield* checkEnvironment();
  yield checkTransport({ host: LOOPBACK, sdp: { transports: ['tcp'] } }, timeout);
  if (unavailable) return;
  yield checkTransport({ host: LOOPBACK, sdp: { transports: ['shm'] } }, timeout);
  yield* await checkRdmaSetup(timeout);
  for (const adapter of activeAdapters(devices())) yield checkTransport(adapter, timeout);
}

function summarize(working: string[], lacking: string[], healthy: boolean): string {
  const within = working.includes('shm') ? 'shared memory' : 'TCP';
  const between = working.includes('rdma') ? 'RDMA' : 'TCP';
  const health = healthy ? paint('green', 'Healthy.') : paint('red', 'Not healthy.');
  const unmet =
    lacking.length > 0 ? ` You asked for ${lacking.join(' and ')}, which this machine can't use.` : '';
  return `${health}${unmet} Programs can use ${within} on this host, and ${between} to other hosts.`;
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseCommand(args, [
    'transports',
    'timeout',
    'verify',
    'listen',
    'time',
    'json',
  ]);
  const transports = parseTransports('--transports', values.transports);
  const timeout = parseSeconds('--timeout', values.timeout ?? '10');
  const address = atMostOne(positionals);
  if (values.verify) {
    const plan = {
      transports: sdpTransports(values.transports ?? 'rdma'),
      milliseconds: parseSeconds('--time', values.time ?? '3'),
      timeout,
      json: values.json,
    };
    if (values.listen) return serveBench('doctor --verify', address, plan, describeHost());
    return verify(parseBenchAddress(exactlyOne(positionals, 'HOST, or --listen')), plan);
  }
  if (values.listen || values.time) throw new UsageError('--listen and --time need --verify');
  if (address !== undefined)
    return examinePeer(parseAddress(address), { transports, timeout, json: values.json });

  const checks: Check[] = [];
  for await (const check of examine(timeout)) {
    checks.push(check);
    if (!values.json) printCheck(check);
  }
  const working = ['shm', 'rdma', 'tcp'].filter((each) =>
    checks.some(({ name, status }) => name === each && status === 'ok'),
  );
  const lacking = transports?.filter((each) => !working.includes(each)) ?? [];
  const healthy = lacking.length === 0 && checks.every(({ status }) => status !== 'failed');
  if (values.json) printJson({ healthy, transports: working, checks, devices: devices() });
  else print(`\n${summarize(working, lacking, healthy)}`);
  return healthy ? EXIT.ok : EXIT.failed;
}
