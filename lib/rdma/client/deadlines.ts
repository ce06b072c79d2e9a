// Node gives a connect two deadlines: autoSelectFamilyAttemptTimeout for each address, and the socket's timeout. Neither
// may count the time spent on SDP, or a connect would fail that TCP alone makes in time.
import { AddressTimer, type ConnectRequest, type NodeSocket } from '../../platform/node-internals.js';
import { clearTimeout, nextTick, setImmediate, setTimeout } from '../../platform/timers.js';

/** The deadlines of one address, from the start of an SDP attempt that TCP may follow. */
export class Deadlines {
  private phase: 'sdp' | 'tcp' | 'over' = 'sdp';
  private nextAddress: (() => void) | undefined;
  /** A TLS socket over the socket, whose own timeout has been put off. */
  private above: NodeSocket | undefined;
  private timer: NodeJS.Timeout | undefined;

  /** Call it from the handle's connect(). `perAddress` is set if Node has several addresses. */
  constructor(
    private readonly socket: NodeSocket,
    request: ConnectRequest,
    private readonly perAddress: number | undefined,
  ) {
    if (perAddress === undefined) return;
    const timer = new AddressTimer(request, perAddress);
    nextTick(() => {
      this.nextAddress = timer.take();
    });
  }

  /** TCP gets the whole of each. */
  startTcp(): void {
    this.phase = 'tcp';
    this.socket._unrefTimer();
    this.above?._unrefTimer();
    const { nextAddress } = this;
    if (nextAddress) this.timer = setTimeout(() => this.expire(nextAddress), this.perAddress);
  }

  /** The timeout of `socket` has passed. Runs `onTimeout` if that should count. */
  onSocketTimeout(socket: NodeSocket, onTimeout: () => void): void {
    if (socket !== this.socket) this.above = socket;
    this.expire(onTimeout);
  }

  private expire(onTimeout: () => void): void {
    if (this.phase === 'over') onTimeout();
    // Timers run before the loop polls. TCP, had it started sooner, might have connected before the loop stalled.
    else if (this.phase === 'tcp') setImmediate(() => this.phase === 'tcp' && onTimeout());
  }

  end(): void {
    this.phase = 'over';
    clearTimeout(this.timer);
    this.above?._unrefTimer();
  }
}
