// A server's SDP listeners, which live and die with its TCP handle and feed the same accept callback.
import { AsyncResource } from 'node:async_hooks';
// Not the global ones, which a program's tests may fake and then run until none is left.
import { clearTimeout, setTimeout } from 'node:timers';
import {
  Cause,
  type Endpoint,
  Event,
  FABRIC,
  type Failure,
  native,
  receivers,
  type SdpTransport,
} from '../binding.js';
import { debug } from '../channels.js';
import { forgetPlainPorts } from '../client/refusals.js';
import { errno } from '../errors.js';
import type { TcpHandle } from '../node-internals.js';
import type { Settings } from '../options/configure.js';
import { type FallbackReason, reason, reasonFor } from '../reasons.js';
import { devices } from '../reports.js';
import { SdpHandle } from '../stream/handle.js';

const SDP_TRANSPORTS = ['shm', 'rdma'] as const;
const RETRY_MS = 2000;

export interface ListenPlan extends Endpoint {
  ipv6Only: boolean;
  backlog: number;
  settings: Settings;
}

export class Listeners {
  readonly ids = new Map<SdpTransport, number>();
  private readonly failures = new Map<SdpTransport, Failure>();
  private readonly scope = new AsyncResource('SDPSERVERWRAP');
  private referenced = true;
  private readonly missing: SdpTransport[] = [];
  private retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly tcp: TcpHandle,
    private readonly plan: ListenPlan,
  ) {}

  /** False if another RDMA program has the port. Whoever squats on the shm name only keeps this server off shm. */
  open(transports: readonly string[]): boolean {
    this.listenOn(SDP_TRANSPORTS.filter((transport) => transports.includes(transport)));
    return this.failures.get('rdma')?.errno !== errno('EADDRINUSE');
  }

  /** Set while there is no listener at all: the errno, and the reason, of the first that failed. */
  get whyNone(): { status: number; reason: FallbackReason } | undefined {
    const [first] = this.failures;
    if (this.ids.size > 0 || !first) return undefined;
    const [transport, failure] = first;
    const squatted = transport === 'shm' && failure.errno === errno('EADDRINUSE');
    return { status: failure.errno, reason: squatted ? reason('SDP_NAME_TAKEN') : reasonFor(failure) };
  }

  /** A device may yet appear, a squatter leave, or a descriptor come free. */
  private listenOn(transports: SdpTransport[]): void {
    const again = transports.filter((transport) => {
      const failure = this.listen(transport);
      if (failure) this.failures.set(transport, failure);
      return failure && failure.cause !== Cause.NotBuilt && failure.cause !== Cause.NoLibrary;
    });
    if (again.length > 0) this.retryLater(again);
  }

  private retryLater(transports: SdpTransport[]): void {
    this.missing.push(...transports);
    clearTimeout(this.retry);
    this.retry = setTimeout(() => this.listenOn(this.missing.splice(0)), RETRY_MS).unref();
  }

  private listen(transport: SdpTransport): Failure | undefined {
    const { settings, address, port, ipv6Only, backlog } = this.plan;
    const id = native.listen(FABRIC[transport], settings.profile, address, port, ipv6Only, backlog);
    if (debug.enabled && (typeof id === 'number' || id.cause !== this.failures.get(transport)?.cause)) {
      const outcome = typeof id === 'number' ? 'listening' : `${Cause[id.cause]} ${id.detail}`;
      debug('%s on %s port %d: %s', transport, address, port, outcome);
    }
    if (typeof id !== 'number') return id;
    this.ids.set(transport, id);
    forgetPlainPorts();
    native.setReferenced(id, this.referenced);
    receivers[id] = {
      onEvent: (event, stream) => {
        if (event === Event.Accepted) this.accept(stream as number, transport);
        else if (event === Event.End) this.onDeviceRemoved(id);
      },
    };
    return undefined;
  }

  /** Only a listener on the device's own address ends with it. */
  private onDeviceRemoved(id: number): void {
    this.ids.delete('rdma');
    native.close(id, false);
    this.retryLater(['rdma']);
  }

  /** A wildcard listener outlives the last device, but is of no use until there is another. */
  get transports(): SdpTransport[] {
    return SDP_TRANSPORTS.filter((name) => this.ids.has(name) && (name !== 'rdma' || devices().length > 0));
  }

  private accept(id: number, transport: SdpTransport): void {
    const handle = new SdpHandle(id, transport, this.plan.settings);
    handle.mapsIpv4 = this.plan.family === 'IPv6';
    this.scope.runInAsyncScope(() => this.tcp.onconnection?.(0, handle));
  }

  setReferenced(referenced: boolean): void {
    this.referenced = referenced;
    for (const id of this.ids.values()) native.setReferenced(id, referenced);
  }

  close(): void {
    clearTimeout(this.retry);
    for (const id of this.ids.values()) native.close(id, false);
    this.ids.clear();
  }

  /** Makes the TCP handle speak for these too. */
  followTcpHandle(): void {
    const { tcp } = this;
    const { close, ref, unref } = tcp;
    tcp.close = (callback) => {
      this.close();
      close.call(tcp, callback);
    };
    tcp.ref = () => {
      this.setReferenced(true);
      ref.call(tcp);
    };
    tcp.unref = () => {
      this.setReferenced(false);
      unref.call(tcp);
    };
  }
}
