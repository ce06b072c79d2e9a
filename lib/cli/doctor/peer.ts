// sdp-net doctor HOST:PORT: what a client of that address gets.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { configure, type FallbackReason, type Options, type Socket } from '../../net/api.js';
import { type Address, EXIT } from '../arguments.js';
import { programListeningOn } from '../host/programs.js';
import { asAssignments, loadingVariable } from '../host/settings.js';
import { describeError, endpoint, paint, print, printable, printJson } from '../output.js';
import { type Open, withConnections } from '../sockets.js';

interface Request {
  transports: Options['transports'] | undefined;
  timeout: number;
  json: boolean | undefined;
}

/** Advice that fits the program which listens there, if it is on this host and may be looked into. */
function adviceFor({ localAddress, remoteAddress, remotePort }: Socket): string | undefined {
  const server = localAddress === remoteAddress ? programListeningOn(remotePort) : undefined;
  if (!server || server.hasSdpNet) return undefined;
  if (server.obstacle) return `The server ${server.name} ${server.obstacle}, so it can only use TCP.`;
  const users =
    server.uid === process.geteuid?.() ? '' : ", and each end with the other's user in SDP_ALLOW_USERS";
  return `The server ${server.name} lacks sdp-net. Start it with ${asAssignments(loadingVariable(server))}${users}.`;
}

function whyThisTransport(socket: Socket, asked: boolean): string {
  const { transport, fallbackReason, localAddress } = socket;
  if (transport === 'shm') return 'The server is on this host and uses sdp-net, so the two share memory.';
  const how = configure().directDial ? 'direct dials' : 'SDP';
  if (transport === 'rdma')
    return `The server accepts ${how}, and ${localAddress} is on an RDMA device that reaches it.`;
  const advice = fallbackReason?.code === 'SDP_NO_LISTENER' ? adviceFor(socket) : undefined;
  if (fallbackReason) return `${fallbackReason.code}: ${advice ?? fallbackReason.message}`;
  if (asked) return 'Only TCP was allowed, by --transports.';
  const { transports, rules } = configure();
  if (transports[0] === 'tcp') return 'Only TCP was allowed, by SDP_TRANSPORTS.';
  return `Only TCP was allowed, by the rules in ${rules}. \`sdp-net explain\` shows which.`;
}

export async function examinePeer(address: Address, { transports, timeout, json }: Request): Promise<number> {
  const name = printable(endpoint(address.host, address.port));
  const examine = async (open: Open): Promise<number> => {
    const socket = open();
    await once(socket, 'connect');
    const { remoteAddress } = socket;
    // A busy server answers after 'connect'. No event tells of an answer that leaves the stream on TCP.
    const deadline = performance.now() + timeout / 2;
    const isUnanswered = () => socket.fallbackReason?.code === 'SDP_TIMEOUT' && !socket.destroyed;
    while (isUnanswered() && performance.now() < deadline) await sleep(10);
    const { transport, fallbackReason } = socket;
    const why = whyThisTransport(socket, transports !== undefined);
    const shown = paint(transport === 'tcp' ? 'yellow' : 'green', String(transport));
    if (json) printJson({ ...address, address: remoteAddress, transport, why, fallbackReason });
    else print(`A client of ${name} gets ${shown}.\n${printable(why)}`);
    return EXIT.ok;
  };
  return withConnections({ ...address, sdp: { transports } }, timeout, examine).catch((failure) => {
    const { code, fallbackReason }: { code?: string; fallbackReason?: FallbackReason } = failure;
    const why = describeError(failure);
    if (json) printJson({ ...address, transport: null, error: code, why, fallbackReason });
    else print(`A client of ${name} ${paint('red', "can't connect")}.\n${printable(why)}`);
    return EXIT.failed;
  });
}
