// The keys of the RDMA listeners that have shown this thread that they own their TCP ports. Connections that need the
// same key share one request for it.
import { Cause, type Failure } from '../../platform/binding.js';
import { errno } from '../../platform/errors.js';
import { clearTimeout, setTimeout } from '../../platform/timers.js';
import { KeyRequest, type Route, unproven } from './key-request.js';

const MAX_ROUTES = 4096;
// A request that reaches the wrong TCP server is an empty connection to it, so those are made ever more seldom.
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
// So long, a request that no connection waits for any more still waits for a busy server.
const UNATTENDED_MS = 10_000;

const SILENT: Failure = { cause: Cause.Timeout, errno: errno('ETIMEDOUT'), detail: '' };
const LATE = unproven('no key came over TCP within fallbackDelay');

type Waiter = (outcome: Buffer | Failure) => void;

const proofs = new Map<string, PortProof>();

export function proofFor({ address, port, localAddress }: Route): PortProof {
  const name = `${address} ${port} ${localAddress}`;
  const proof = proofs.get(name) ?? new PortProof();
  proofs.delete(name);
  if (proofs.size >= MAX_ROUTES) proofs.delete(proofs.keys().next().value as string);
  proofs.set(name, proof);
  return proof;
}

export class PortProof {
  key: Buffer | undefined;
  private request: KeyRequest | undefined;
  private readonly waiters = new Map<Waiter, NodeJS.Timeout>();
  private unattended: NodeJS.Timeout | undefined;
  /** The longest limit that the open request has outlasted. */
  private outlasted = -1;
  private refusal: Failure | undefined;
  private pause = FIRST_PAUSE_MS;
  private pausedUntil = 0;

  /** Tells `waiter` of a key or a failure within `limit`, or gives a failure that is known at once. */
  fetch(route: Route, limit: number, waiter: Waiter): Failure | undefined {
    if (performance.now() < this.pausedUntil) return this.refusal;
    if (!this.request) {
      const request = new KeyRequest(route, (outcome) => this.settle(outcome));
      const failure = request.start();
      if (failure) return failure;
      this.request = request;
      this.outlasted = -1;
    }
    if (limit <= this.outlasted) return LATE;
    clearTimeout(this.unattended);
    this.limitWait(waiter, limit, true);
    return undefined;
  }

  private limitWait(waiter: Waiter, limit: number, mayExtend: boolean): void {
    const due = performance.now() + limit;
    const expire = () => {
      // Waking this late means that it was this loop which stalled, and the server has not had its chance.
      if (mayExtend && performance.now() - due > limit / 4) return this.limitWait(waiter, limit, false);
      const stage = this.request?.stage;
      if (stage === 'reading') this.outlasted = Math.max(this.outlasted, limit);
      this.leave(waiter);
      waiter(stage === 'announcing' ? SILENT : LATE);
    };
    this.waiters.set(waiter, setTimeout(expire, limit));
  }

  leave(waiter: Waiter): void {
    clearTimeout(this.waiters.get(waiter));
    if (!this.waiters.delete(waiter) || this.waiters.size > 0) return;
    if (this.request?.stage === 'reading') {
      this.unattended = setTimeout(() => this.abandon(), UNATTENDED_MS).unref();
    } else this.abandon();
  }

  private abandon(): void {
    this.request?.cancel();
    this.request = undefined;
  }

  private settle(outcome: Buffer | Failure): void {
    if (Buffer.isBuffer(outcome)) this.key = outcome;
    else if (this.request?.stage === 'reading') this.refuse(outcome);
    this.request = undefined;
    clearTimeout(this.unattended);
    // One waiter's failure may run a program's code, which may cancel another.
    for (const [waiter, timer] of [...this.waiters]) {
      clearTimeout(timer);
      if (this.waiters.delete(waiter)) waiter(outcome);
    }
  }

  /** A listener's answer was not signed with `key`. Unless that was new, the server may only have restarted. */
  onMismatch(key: Buffer, wasNew: boolean, failure: Failure): void {
    if (this.key !== key) return;
    this.key = undefined;
    if (wasNew) this.refuse(failure);
  }

  private refuse(failure: Failure): void {
    const now = performance.now();
    if (now > this.pausedUntil + LONGEST_PAUSE_MS) this.pause = FIRST_PAUSE_MS;
    this.refusal = failure;
    this.pausedUntil = now + this.pause;
    this.pause = Math.min(2 * this.pause, LONGEST_PAUSE_MS);
  }
}
