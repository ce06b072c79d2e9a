// Asks an RDMA listener for its key, which only the owner of the TCP port can deliver: see docs/wire.md.
import net from 'node:net';
import { getSystemErrorName } from 'node:util';
import { Cause, type Endpoint, Fabric, type Failure, native, receivers } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import { os } from '../../platform/os-calls.js';
import { newConnectRequest, newTcpHandle } from '../node-internals.js';
import type { Destination } from './refusals.js';

const MAGIC = Buffer.from('SDP-KEY1');
const GRANT_SIZE = 32;
// Those who wait have limits of their own. A dial with none would be one that may not use TCP.
const LIMIT_MS = 86_400_000;

export interface Route extends Destination {
  localAddress: string;
}

export const unproven = (detail: string): Failure => ({
  cause: Cause.Unproven,
  errno: errno('ECONNREFUSED'),
  detail,
});

export class KeyRequest {
  /** Once it is 'reading', the server has the connection, and nothing here keeps the process alive. */
  stage: 'announcing' | 'connecting' | 'reading' = 'announcing';
  private readonly tcp = newTcpHandle();
  private readonly isIpv6: boolean;
  private socket: net.Socket | undefined;
  private id = -1;
  private isOver = false;

  constructor(
    private readonly route: Route,
    private readonly onOutcome: (outcome: Buffer | Failure) => void,
  ) {
    this.isIpv6 = route.address.includes(':');
  }

  /** Tells the listener, over RDMA, which TCP port the request will come from. Gives a failure that is known at once. */
  start(): Failure | undefined {
    const { settings, address, port, localAddress } = this.route;
    const own = {} as Endpoint;
    const bound = this.isIpv6
      ? this.tcp.bind6(localAddress.includes(':') ? localAddress : '::', 0, 0)
      : this.tcp.bind(localAddress, 0);
    const status = bound || this.tcp.getsockname(own);
    const id = status
      ? { cause: Cause.System, errno: status, detail: `bind: ${getSystemErrorName(status)}` }
      : native.dial(Fabric.Rdma, settings.profile, address, port, localAddress, 0, LIMIT_MS, true, own.port);
    if (typeof id !== 'number') {
      this.cancel();
      return id;
    }
    this.id = id;
    receivers[id] = { onEvent: (_, failure) => this.onAnnounced(failure as Failure) };
    return undefined;
  }

  private onAnnounced(failure: Failure): void {
    this.hangUp();
    if (failure.cause === Cause.Unproven) this.connect();
    // A listener that doesn't know the feature takes it for an ordinary request.
    else this.finish(failure.cause === Cause.None ? unproven('it offers no proof') : failure);
  }

  private connect(): void {
    this.stage = 'connecting';
    const onConnect = (status: number) => {
      if (this.isOver) return;
      if (status === 0) this.read();
      else this.finish(unproven(`TCP gave ${getSystemErrorName(status)}`));
    };
    const request = newConnectRequest();
    request.oncomplete = onConnect;
    const status = this.tcp[this.isIpv6 ? 'connect6' : 'connect'](
      request,
      this.route.address,
      this.route.port,
    );
    if (status !== 0) onConnect(status);
  }

  private read(): void {
    this.stage = 'reading';
    os.shutDownWrites(this.tcp.fd);
    let grant = Buffer.alloc(0);
    const judge = () => {
      const isKey = grant.length === GRANT_SIZE && MAGIC.equals(grant.subarray(0, MAGIC.length));
      this.finish(isKey ? grant.subarray(MAGIC.length) : unproven('the TCP server sent no key'));
    };
    this.socket = new net.Socket({ handle: this.tcp } as object).unref();
    this.socket.on('error', judge).on('end', judge);
    this.socket.on('data', (chunk: Buffer) => {
      grant = Buffer.concat([grant, chunk]);
      if (grant.length >= GRANT_SIZE) judge();
    });
  }

  private finish(outcome: Buffer | Failure): void {
    if (this.isOver) return;
    this.cancel();
    this.onOutcome(outcome);
  }

  private hangUp(): void {
    if (this.id < 0) return;
    receivers[this.id] = undefined;
    native.close(this.id, false);
    this.id = -1;
  }

  cancel(): void {
    this.isOver = true;
    this.hangUp();
    if (this.socket) this.socket.destroy();
    else this.tcp.close();
  }
}
