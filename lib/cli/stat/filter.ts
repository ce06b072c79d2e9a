// The filters of `sdp-net stat`.
import type { Tally, Traffic } from '../../observe/traffic.js';
import type { ConnectionInfo } from '../../platform/types.js';
import { parseNumber, parseTransports } from '../arguments.js';
import type { ThreadReport } from './ask.js';
import { sumTraffic } from './totals.js';

export interface FilterArguments {
  port?: string;
  program?: string;
  transport?: string;
}

function trafficOf({ transport, fallbackReason, bytesRead, bytesWritten }: ConnectionInfo): Traffic {
  const under = (name: unknown): Record<string, Tally> =>
    typeof name === 'string' ? { [name]: { open: 1, connections: 1, bytesRead, bytesWritten } } : {};
  return { transports: under(transport), reasons: under(fallbackReason?.code) };
}

/** Gives a function that leaves only what fits every filter. */
export function parseFilter(given: FilterArguments): (reports: ThreadReport[]) => ThreadReport[] {
  const ports = given.port?.split(',').map((port) => parseNumber('--port', port.trim(), 1, 65535));
  const transports: readonly unknown[] | undefined = parseTransports('--transport', given.transport);
  const program = given.program?.toLowerCase() ?? '';
  const fits = (ownPorts: unknown[], ownTransports: unknown) =>
    (ports?.some((port) => ownPorts.includes(port)) ?? true) &&
    (transports?.some((name) => [ownTransports].flat().includes(name)) ?? true);

  function narrow(report: ThreadReport): ThreadReport[] {
    // Nothing is known of a process that has not answered, so it may be the one that is sought.
    if (report.error) return [report];
    if (!report.program?.toLowerCase().includes(program)) return [];
    if (!ports && !transports) return [report];
    const listeners = report.listeners.filter((each) => fits([each.port], each.transports));
    const connections = report.connections.filter((each) =>
      fits([each.localPort, each.remotePort], each.transport),
    );
    if (listeners.length + connections.length === 0) return [];
    // A process keeps no ports of its closed connections, so only the open ones can be counted.
    const totals = report.totals && { ...report.totals, ...sumTraffic(connections.map(trafficOf)) };
    return [{ ...report, listeners, connections, ...(totals && { totals }) }];
  }
  return (reports) => reports.flatMap(narrow);
}
