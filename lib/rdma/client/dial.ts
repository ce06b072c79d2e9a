// Dials one address over RDMA.
import {
  Cause,
  Event,
  Fabric,
  type Failure,
  native,
  type Receiver,
  receivers,
} from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import type { Route } from './key-request.js';
import { type PortProof, proofFor } from './port-keys.js';
import { knownRefusal, noteRefusal } from './refusals.js';

export interface DialPlan extends Route {
  localPort: number;
  /** Why shared memory could not be used, if it was tried. */
  shmFailure: Failure | undefined;
  /** Milliseconds before TCP takes over, or -1 where it may not. */
  limit: number;
}

export interface DialClient {
  onDialed(id: number): void;
  onDialFailed(failure: Failure): void;
}

export class Dial implements Receiver {
  private id = -1;
  /** These are for where TCP is allowed, and the listener must own the TCP port too. */
  private proof: PortProof | undefined;
  private key: Buffer | undefined;
  private keyWaiter: ((outcome: Buffer | Failure) => void) | undefined;

  constructor(
    private readonly plan: DialPlan,
    private readonly client: DialClient,
  ) {}

  /** Gives a failure that is known at once. */
  start(): Failure | undefined {
    const known = this.mayUseTcp ? knownRefusal(this.plan, this.plan.shmFailure) : undefined;
    const failure = known ?? this.dial();
    if (failure) this.note(failure, !known);
    return failure;
  }

  private get mayUseTcp(): boolean {
    return this.plan.limit >= 0;
  }

  /** Gives a failure that is known at once. */
  private dial(): Failure | undefined {
    const { settings, address, port, localAddress, localPort, limit } = this.plan;
    if (this.mayUseTcp) {
      this.proof ??= proofFor(this.plan);
      this.key ??= this.proof.key;
      if (!this.key) return this.fetchKey(this.proof);
    }
    const id = native.dial(
      Fabric.Rdma,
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
    const failure = this.dial();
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
      this.client.onDialed(id);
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
    this.note(failure, true);
    this.client.onDialFailed(failure);
  }

  private note(failure: Failure, isNews: boolean): void {
    const { plan } = this;
    debug('rdma to %s port %d: %s %s', plan.address, plan.port, Cause[failure.cause], failure.detail);
    if (isNews && this.mayUseTcp) noteRefusal(plan, failure, plan.shmFailure);
  }
}
