// Keeps from the program the TCP connections that are sdp-net's own: standby links, and those that only come for the
// RDMA listener's key. See docs/wire.md.
import { native } from '../../platform/binding.js';
import { Screening } from '../../platform/enums.js';
import { setTimeout } from '../../platform/timers.js';
import { isTcpHandle, kOwner, type NodeServer, type TcpHandle } from '../node-internals.js';

// Such a client ends its connection as soon as its loop turns. One that stays silent is the program's after all.
const LONGEST_WAIT_MS = 5000;

/** Call it after Node has set the handle's accept callback. */
export function screenTcp(tcp: TcpHandle, listener: { id: number | undefined; mayGetLinks: boolean }): void {
  const { onconnection } = tcp;

  // It looks again by a timer, because libuv can't wait on a handle without reading from it.
  function screen(client: TcpHandle, waited: number): void {
    const { id } = listener;
    const verdict = id === undefined ? Screening.ForProgram : native.screen(id, client.fd);
    const hasClosed = waited > 0 && (tcp[kOwner] as NodeServer | undefined)?._handle !== tcp;
    if (verdict === Screening.Answered || hasClosed) client.close();
    else if (verdict === Screening.ForProgram || waited >= LONGEST_WAIT_MS)
      onconnection?.call(tcp, 0, client);
    else {
      const delay = 1 + (waited >> 3);
      setTimeout(screen, delay, client, waited + delay).unref();
    }
  }

  tcp.onconnection = (status, client) => {
    if (status !== 0 || !isTcpHandle(client)) onconnection?.call(tcp, status, client);
    else if (listener.mayGetLinks && native.claimLink(client.fd)) client.close();
    else screen(client, 0);
  };
}
