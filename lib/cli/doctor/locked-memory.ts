// The limit on locked memory, and how many connections it allows. Adapters differ fourfold, so that is measured.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type FallbackReason, stats } from '../../net/api.js';
import { byteSize } from '../output.js';
import { openEcho } from '../workloads/client.js';
import type { Check } from './check.js';
import { type Loopback, withOwnServer } from './loopback.js';

const USUAL_LIMIT = 8 * 1024 * 1024;
const CAP_IPC_LOCK = 1n << 14n;
// Their 26 ends just fill the first four completion queues.
const SAMPLE_CONNECTIONS = 13;
// Seven small buffers to receive in and one to send from, with their headers and padding.
const BUFFER_BYTES = 8 * 2112;

const own = (file: string, field: RegExp) => field.exec(readFileSync(`/proc/self/${file}`, 'utf8'))?.[1];

/** In bytes, or Infinity. */
export const lockLimit = (): number =>
  Number(own('limits', /^Max locked memory +(\d+)/m) ?? Number.POSITIVE_INFINITY);

/** What the adapter's driver has locked for its queues. */
const ringBytes = (): number =>
  1024 * Number(own('status', /^VmPin:\s+(\d+)/m)) - stats().verbs.registeredBytes;

/** Undefined if no connection can be made for some other reason, which the check of RDMA itself reports. */
async function predictConnections(adapter: Loopback, timeout: number): Promise<number | undefined> {
  let ends = 0;
  try {
    return await withOwnServer(adapter, timeout, async (open) => {
      for (; ends < 2 * SAMPLE_CONNECTIONS; ends += 2) await openEcho(() => open());
      return Math.floor(lockLimit() / (ringBytes() / ends + BUFFER_BYTES));
    });
  } catch (error) {
    const { fallbackReason } = error as { fallbackReason?: FallbackReason };
    return fallbackReason?.code === 'SDP_LOCKED_MEMORY' ? ends : undefined;
  } finally {
    // The next check may need their memory.
    const deadline = performance.now() + timeout;
    while (stats().verbs.queuePairs > 0 && performance.now() < deadline) await sleep(10);
  }
}

/** `adapter` is the one to measure, if any can be reached. */
export async function checkLockedMemory(
  adapter: (Loopback & { name: string }) | undefined,
  timeout: number,
): Promise<Check> {
  const name = 'locked memory';
  const bytes = lockLimit();
  if (!Number.isFinite(bytes)) return { name, status: 'ok', detail: 'unlimited' };
  if (BigInt(`0x${own('status', /^CapEff:\s+(\w+)/m)}`) & CAP_IPC_LOCK) {
    return { name, status: 'ok', detail: `${byteSize(bytes)}, which CAP_IPC_LOCK lifts for this user` };
  }
  const count = adapter && (await predictConnections(adapter, timeout));
  const room = count
    ? `: enough for about ${count} connections on ${adapter.name}, fewer if some are busy`
    : '';
  const detail = `${byteSize(bytes)} for each process${room}`;
  if (bytes > USUAL_LIMIT) return { name, status: 'ok', detail };
  const fix = [
    'RDMA pins its buffers in memory. To allow more, use one of:',
    '  * - memlock unlimited      # /etc/security/limits.conf, then log in again',
    '  LimitMEMLOCK=infinity      # a systemd unit',
    '  --ulimit memlock=-1        # docker run',
  ];
  return bytes === USUAL_LIMIT
    ? { name, status: 'ok', detail, fix }
    : { name, status: 'warning', detail: `only ${detail}`, fix };
}
