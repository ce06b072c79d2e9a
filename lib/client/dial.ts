// Tries the SDP transports in turn, for one address.
import { setTimeout } from 'node:timers';
import {
  Cause,
  Event,
  FABRIC,
  type Failure,
  native,
  type Receiver,
  receivers,
  type SdpTransport,
} from '../binding.js';
import { debug } from '../channels.js';
import { errno } from '../errors.js';
import type { Settings } from '../options/configure.js';
import { isAbsence } from '../reasons.js';
import { isSilent, markSilent } from './silent-hosts.js';

export interface DialPlan {
  address: string;
  port: number;
  localAddress: string;
  localPort: number;
  settings: Settings;
  transports: readonly string[];
  /** Milliseconds before TCP takes over, or -1 where it may not. */
  limit: number;
}

export interface DialClient {
  onDialed(id: number, transport: SdpTransport): void;
  /** May come from inside start(). */
  onDialFailed(failure: Failure): void;
}

const ORDER: readonly SdpTransport[] = ['shm', 'rdma'];
const RECHECK_DEVICES_MS = 1000;
const LOOPBACK = /^(::ffff:)?(127\.|0\.0\.0\.0$)|^::1?$/;

// Looking for the libraries and devices costs more than a connection.
let noRdma: Failure | undefined;
let recheckRdmaAt = 0;

// Local ports that have just refused both fabrics. Should sdp-net take one over, shm finds it at once.
const plainServers = new Set<string>();
const REMEMBER_PLAIN_MS = 1000;

function markPlain(endpoint: string): void {
  if (plainServers.size === 0) setTimeout(() => plainServers.clear(), REMEMBER_PLAIN_MS).unref();
  plainServers.add(endpoint);
}

export class Dial implements Receiver {
  private id = -1;
  private next = 0;
  private failure: Failure | undefined;

  constructor(
    private readonly plan: DialPlan,
    private readonly client: DialClient,
  ) {}

  start(): void {
    for (let transport = ORDER[this.next]; transport; transport = ORDER[++this.next]) {
      if (!this.plan.transports.includes(transport)) continue;
      const { settings, address, port, localAddress, localPort, limit } = this.plan;
      const started =
        (transport === 'rdma' && this.whySkipRdma()) ||
        native.dial(
          FABRIC[transport],
          settings.profile,
          address,
          port,
          localAddress,
          localPort,
          limit,
          false,
        );
      if (typeof started === 'number') {
        this.id = started;
        receivers[started] = this;
        return;
      }
      this.note(transport, started);
    }
    this.client.onDialFailed(this.failure as Failure);
  }

  cancel(): void {
    if (this.id < 0) return;
    receivers[this.id] = undefined;
    native.close(this.id, false);
    this.id = -1;
  }

  onEvent(event: Event, value: number | Failure): void {
    const transport = ORDER[this.next] as SdpTransport;
    if (event === Event.Connected) {
      const id = this.id;
      this.id = -1;
      this.client.onDialed(id, transport);
      return;
    }
    this.cancel();
    const failure = value as Failure;
    const { address, port, settings, limit } = this.plan;
    if (limit >= 0 && failure.cause === Cause.NoListener && this.refusedByShm())
      markPlain(`${address} ${port}`);
    this.note(transport, failure);
    if (transport === 'rdma' && failure.cause === Cause.Timeout && limit >= 0)
      markSilent(address, port, settings);
    // A server that is too busy for one fabric is too busy for the next, and the time is spent.
    this.next =
      failure.cause === Cause.Timeout || failure.cause === Cause.Busy ? ORDER.length : this.next + 1;
    this.start();
  }

  /** Only a local address gets this answer from the first fabric. */
  private refusedByShm(): boolean {
    return this.failure?.cause === Cause.NoListener;
  }

  private whySkipRdma(): Failure | undefined {
    const { address, port, settings, limit } = this.plan;
    if (limit < 0) return undefined;
    // No device lies on the loopback route, and shm has already said why not.
    if (this.failure && LOOPBACK.test(address)) return this.failure;
    if (noRdma && performance.now() < recheckRdmaAt) return noRdma;
    if (this.refusedByShm() && plainServers.has(`${address} ${port}`)) return this.failure;
    if (!isSilent(address, port, settings)) return undefined;
    return { cause: Cause.Timeout, errno: errno('ETIMEDOUT'), detail: 'this host was silent a moment ago' };
  }

  /** Keeps the failure that tells the most. */
  private note(transport: SdpTransport, failure: Failure): void {
    if (debug.enabled) {
      debug(
        '%s to %s port %d: %s %s',
        transport,
        this.plan.address,
        this.plan.port,
        Cause[failure.cause],
        failure.detail,
      );
    }
    if (failure !== noRdma && isAbsence(failure) && failure.cause !== Cause.NoRoute) {
      noRdma = failure;
      recheckRdmaAt = performance.now() + RECHECK_DEVICES_MS;
    }
    const earlier = this.failure;
    if (!earlier || isAbsence(earlier) || (earlier.cause === Cause.NoListener && !isAbsence(failure))) {
      this.failure = failure;
    }
  }
}
