// sdp-net doctor: what this machine can use, and the fix for what it can't.
import { parseArgs } from 'node:util';
import { meantVariable, VARIABLES } from '../../config/variables.js';
import { configure, devices } from '../../net/api.js';
import { unavailable } from '../../platform/node-support.js';
import {
  atMostOne,
  EXIT,
  exactlyOne,
  parseAddress,
  parseListenAddress,
  parseSeconds,
  parseTransports,
  UsageError,
} from '../arguments.js';
import { sdpTransports, withPort } from '../bench.js';
import { paint, print, printJson } from '../output.js';
import { type Check, printCheck } from './check.js';
import { examinePeer } from './peer.js';
import { prove } from './prove.js';
import { activeAdapters, checkRdmaSetup, REBUILD } from './rdma.js';
import { serveVerification, verify } from './verify.js';

const LOOPBACK = '127.0.0.1';
const TRANSPORTS = ['shm', 'rdma', 'tcp'];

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
function checkEnvironment(): Check[] {
  const name = 'environment';
  const set = Object.keys(process.env).filter(
    (key) => (/^(LIB)?SDP_/.test(key) || meantVariable(key)) && process.env[key],
  );
  const unknown = set.filter((key) => !VARIABLES.includes(key));
  const checks: Check[] = [];
  const settings = set.filter((key) => VARIABLES.includes(key)).map((key) => `${key}=${process.env[key]}`);
  if (settings.length > 0) {
    const status = configure().transports[0] === 'tcp' ? 'warning' : 'ok';
    checks.push({ name, status, detail: settings.join(' ') });
  }
  const fix = unknown.filter(meantVariable).map((key) => `Rename ${key} to ${meantVariable(key)}.`);
  if (unknown.length > 0)
    checks.push({
      name,
      status: 'warning',
      detail: `sdp-net has no setting ${unknown.join(' or ')}`,
      ...(fix.length > 0 && { fix }),
    });
  return checks;
}

async function* examine(timeout: number): AsyncGenerator<Check> {
  yield checkAddon();
  yield* checkEnvironment();
  yield prove('tcp', LOOPBACK, timeout);
  if (unavailable) return;
  yield prove('shm', LOOPBACK, timeout);
  yield* await checkRdmaSetup(timeout);
  for (const { address } of activeAdapters(devices())) yield prove('rdma', address, timeout);
}

function summarize(working: string[], lacking: string[], healthy: boolean): string {
  const within = working.includes('shm') ? 'shared memory' : 'TCP';
  const between = working.includes('rdma') ? 'RDMA' : 'TCP';
  const verdict = healthy ? paint('green', 'Healthy.') : paint('red', 'Not healthy.');
  const unmet =
    lacking.length > 0 ? ` You asked for ${lacking.join(' and ')}, which this machine can't use.` : '';
  return `${verdict}${unmet} Programs can use ${within} on this host, and ${between} to other hosts.`;
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      transports: { type: 'string', short: 't' },
      timeout: { type: 'string', default: '10' },
      verify: { type: 'boolean' },
      listen: { type: 'boolean', short: 'l' },
      time: { type: 'string' },
      json: { type: 'boolean' },
    },
  });
  const transports = parseTransports('--transports', values.transports);
  const timeout = parseSeconds('--timeout', values.timeout);
  const address = atMostOne(positionals);
  if (values.verify) {
    const plan = {
      transports: sdpTransports(values.transports ?? 'rdma'),
      milliseconds: parseSeconds('--time', values.time ?? '3'),
      timeout,
      json: values.json,
    };
    if (values.listen) return serveVerification(parseListenAddress(withPort(address ?? '')), plan);
    return verify(parseAddress(withPort(exactlyOne(positionals, 'HOST, or --listen'))), plan);
  }
  if (values.listen || values.time) throw new UsageError('--listen and --time need --verify');
  if (address !== undefined)
    return examinePeer(parseAddress(address), { transports, timeout, json: values.json });

  const checks: Check[] = [];
  for await (const check of examine(timeout)) {
    checks.push(check);
    if (!values.json) printCheck(check);
  }
  const working = TRANSPORTS.filter((each) =>
    checks.some(({ name, status }) => name === each && status === 'ok'),
  );
  const lacking = transports?.filter((each) => !working.includes(each)) ?? [];
  const healthy = lacking.length === 0 && checks.every(({ status }) => status !== 'failed');
  if (values.json) printJson({ healthy, transports: working, checks, devices: devices() });
  else print(`\n${summarize(working, lacking, healthy)}`);
  return healthy ? EXIT.ok : EXIT.failed;
}
