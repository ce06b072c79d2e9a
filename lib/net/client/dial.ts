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
} from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import { isAbsence } from '../../platform/reasons.js';
import type { Route } from './key-request.js';
import { type PortProof, proofFor } from './port-keys.js';
import { knownRefusal, noteRefusal } from './refusals.js';

export interface DialPlan extends Route {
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
  /** These are for RDMA where TCP is allowed, whose listener must own the TCP port too. */
  private proof: PortProof | undefined;
  private key: Buffer | undefined;
  private keyWaiter: ((outcome: Buffer | Failure) => void) | undefined;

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
    if (transport === 'rdma' && this.mayUseTcp) {
      this.proof ??= proofFor(this.plan);
      this.key ??= this.proof.key;
      if (!this.key) return this.fetchKey(this.proof);
    }
    const id = native.dial(
      FABRIC[transport],
      settings.profile,
      address,
      port,
      localAddress,
      localPort,
      limit,
      false,
      this.key,
    );
    if (typeof id !== 'number') return id;
    this.id = id;
    receivers[id] = this;
    return undefined;
  }

  private fetchKey(proof: PortProof): Failure | undefined {
    this.keyWaiter = (outcome) => {
      if (Buffer.isBuffer(outcome)) this.redial(outcome);
      else this.onFailure(outcome);
    };
    return proof.fetch(this.plan, this.plan.limit, this.keyWaiter);
  }

  private redial(key: Buffer | undefined): void {
    this.key = key;
    const failure = this.dial('rdma');
    if (failure) this.onFailure(failure);
  }

  cancel(): void {
    if (this.keyWaiter) this.proof?.leave(this.keyWaiter);
    if (this.id < 0) return;
    receivers[this.id] = undefined;
    native.close(this.id, false);
    this.id = -1;
  }

  onEvent(event: Event, value: number | Failure): void {
    if (event === Event.Connected) {
      const id = this.id;
      this.id = -1;
      this.client.onDialed(id, ORDER[this.next] as SdpTransport);
      return;
    }
    this.cancel();
    const failure = value as Failure;
    const isMismatch = failure.cause === Cause.Unproven;
    const isKeyNew = Boolean(this.keyWaiter);
    if (isMismatch && this.key) this.proof?.onMismatch(this.key, isKeyNew, failure);
    if (isMismatch && this.key && !isKeyNew) this.redial(undefined);
    else this.onFailure(failure);
  }

  private onFailure(failure: Failure): void {
    this.note(ORDER[this.next] as SdpTransport, failure, true);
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
