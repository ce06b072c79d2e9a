// sdp-net doctor: what this machine can use, and the fix for what it can't.
import { parseArgs } from 'node:util';
import { configure, devices } from '../../api.js';
import { unavailable } from '../../node-internals.js';
import { environmentName, OPTION_NAMES } from '../../options/table.js';
import { atMostOne, EXIT, parseAddress, parseSeconds, parseTransports } from '../arguments.js';
import { paint, print, printJson } from '../output.js';
import { type Check, printCheck } from './check.js';
import { examinePeer } from './peer.js';
import { prove } from './prove.js';
import { checkRdmaSetup, REBUILD, usableAddresses } from './rdma.js';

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
  const known = [...OPTION_NAMES.map(environmentName), 'SDP_STAT_DIR', 'LIBSDP_CONFIG_FILE'];
  const set = Object.keys(process.env).filter((key) => /^(LIB)?SDP_/.test(key) && process.env[key]);
  const unknown = set.filter((key) => !known.includes(key));
  const checks: Check[] = [];
  const settings = set.filter((key) => known.includes(key)).map((key) => `${key}=${process.env[key]}`);
  if (settings.length > 0) {
    const status = configure().transports[0] === 'tcp' ? 'warning' : 'ok';
    checks.push({ name, status, detail: settings.join(' ') });
  }
  if (unknown.length > 0)
    checks.push({ name, status: 'warning', detail: `sdp-net has no setting ${unknown.join(' or ')}` });
  return checks;
}

async function* examine(timeout: number): AsyncGenerator<Check> {
  yield checkAddon();
  yield* checkEnvironment();
  yield prove('tcp', LOOPBACK, timeout);
  if (unavailable) return;
  yield prove('shm', LOOPBACK, timeout);
  yield* checkRdmaSetup();
  for (const port of devices().flatMap(({ ports }) => ports)) {
    const [address] = usableAddresses(port);
    if (port.state === 'active' && address) yield prove('rdma', address, timeout);
  }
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
      json: { type: 'boolean' },
    },
  });
  const transports = parseTransports('--transports', values.transports);
  const timeout = parseSeconds('--timeout', values.timeout);
  const address = atMostOne(positionals);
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
