// sdp-net doctor HOST:PORT: what a client of that address gets.
import { once } from 'node:events';
import { configure, connect, type FallbackReason, type Options, type Socket } from '../../net/api.js';
import { type Address, EXIT } from '../arguments.js';
import { describeError, endpoint, paint, print, printable, printJson } from '../output.js';
import { limit } from '../sockets.js';

export interface Request {
  transports: Options['transports'] | undefined;
  timeout: number;
  json: boolean | undefined;
}

function whyThisTransport({ transport, fallbackReason, localAddress }: Socket, asked: boolean): string {
  if (transport === 'shm') return 'The server is on this host and uses sdp-net, so the two share memory.';
  if (transport === 'rdma')
    return `The server accepts SDP, and ${localAddress} is on an RDMA device that reaches it.`;
  if (fallbackReason) return `${fallbackReason.code}: ${fallbackReason.message}`;
  if (asked) return 'Only TCP was allowed, by --transports.';
  const { transports, rules } = configure();
  if (transports[0] === 'tcp') return 'Only TCP was allowed, by SDP_TRANSPORTS.';
  return `Only TCP was allowed, by the rules in ${rules}. \`sdp-net explain\` shows which.`;
}

/** A busy server answers after 'connect', and the stream then joins all the same. */
async function awaitLateJoin(socket: Socket, milliseconds: number): Promise<void> {
  if (socket.fallbackReason?.code !== 'SDP_TIMEOUT') return;
  // Whatever ends the wait, the socket still shows how it connected.
  const signal = AbortSignal.timeout(Math.floor(milliseconds));
  await Promise.race([once(socket, 'transportchange', { signal }), once(socket, 'close')]).catch(() => {});
}

export async function examinePeer(address: Address, { transports, timeout, json }: Request): Promise<number> {
  const name = printable(endpoint(address.host, address.port));
  const socket = limit(connect({ ...address, sdp: { transports } }), timeout);
  try {
    await once(socket, 'connect');
    const { remoteAddress } = socket;
    await awaitLateJoin(socket, timeout / 2);
    const { transport, fallbackReason } = socket;
    const why = whyThisTransport(socket, transports !== undefined);
    if (json) printJson({ ...address, address: remoteAddress, transport, why, fallbackReason });
    else {
      const shown = paint(transport === 'tcp' ? 'yellow' : 'green', String(transport));
      print(`A client of ${name} gets ${shown}.\n${printable(why)}`);
    }
    return EXIT.ok;
  } catch (caught) {
    const failure = caught as NodeJS.ErrnoException & { fallbackReason?: FallbackReason };
    const { code, fallbackReason } = failure;
    const why = describeError(failure);
    if (json) printJson({ ...address, transport: null, error: code, why, fallbackReason });
    else print(`A client of ${name} ${paint('red', "can't connect")}.\n${printable(why)}`);
    return EXIT.failed;
  } finally {
    socket.destroy();
  }
}
