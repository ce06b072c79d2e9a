// Tries the SDP transports in turn, for one address.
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
import { isAbsence } from '../reasons.js';
import { type Destination, knownRefusal, noteRefusal } from './refusals.js';

export interface DialPlan extends Destination {
  localAddress: string;
  localPort: number;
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
      const known = this.mayUseTcp && knownRefusal(transport, this.plan, this.failure);
      const failure = known || this.dial(transport);
      if (!failure) return;
      this.note(transport, failure, !known);
    }
    this.client.onDialFailed(this.failure as Failure);
  }

  private get mayUseTcp(): boolean {
    return this.plan.limit >= 0;
  }

  /** Gives a failure that is known at once. */
  private dial(transport: SdpTransport): Failure | undefined {
    const { settings, address, port, localAddress, localPort, limit } = this.plan;
    const id = native.dial(
      FABRIC[transport],
      settings.profile,
      address,
      port,
      localAddress,
      localPort,
      limit,
      false,
    );
    if (typeof id !== 'number') return id;
    this.id = id;
    receivers[id] = this;
    return undefined;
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
    this.note(transport, failure, true);
    // A server that is too busy for one fabric is too busy for the next, and the time is spent.
    this.next =
      failure.cause === Cause.Timeout || failure.cause === Cause.Busy ? ORDER.length : this.next + 1;
    this.start();
  }

  /** Keeps the failure that tells the most. */
  private note(transport: SdpTransport, failure: Failure, isNews: boolean): void {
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
    if (isNews && this.mayUseTcp) noteRefusal(transport, this.plan, failure);
    const earlier = this.failure;
    if (!earlier || isAbsence(earlier) || (earlier.cause === Cause.NoListener && !isAbsence(failure))) {
      this.failure = failure;
    }
  }
}
