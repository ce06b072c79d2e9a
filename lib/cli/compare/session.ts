// The processes that a command starts, as /proc shows them. They are those of its session.
import { readdirSync, readFileSync } from 'node:fs';

// USER_HZ, on every CPU that Node runs on.
export const TICK_SECONDS = 0.01;

/** The fields are in proc_pid_stat(5). Undefined once the process has gone. */
function statusOf(pid: string) {
  let text: string;
  try {
    text = readFileSync(`/proc/${pid}/stat`, 'latin1');
  } catch {
    return undefined;
  }
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  const field = (number: number): number => Number(fields[number - 3]);
  return {
    running: fields[0] !== 'Z',
    session: field(6),
    ticks: field(14) + field(15),
    reapedTicks: field(16) + field(17),
  };
}

const reapedTicks = (): number => statusOf('self')?.reapedTicks ?? 0;

export class Session {
  private readonly reapedBefore = reapedTicks();
  private readonly ticksSeen = new Map<string, number>();
  private readonly outsiders = new Set<string>();

  constructor(private readonly leader: number) {}

  /** Notes each member's CPU time, and returns those that are left. */
  sample() {
    return readdirSync('/proc').flatMap((pid) => {
      if (!/^\d+$/.test(pid) || this.outsiders.has(pid)) return [];
      const status = statusOf(pid);
      if (status?.session !== this.leader) {
        this.outsiders.add(pid);
        return [];
      }
      this.ticksSeen.set(pid, status.ticks);
      return { pid: Number(pid), ...status };
    });
  }

  /**
   * Call it once the leader has been reaped. The kernel's sum lacks any process that nobody waited for, such as a
   * server that was killed. The samples lack the last moments of each process. So the larger of the two is the better.
   */
  cpuSeconds(): number {
    const left = this.sample().reduce((sum, each) => sum + each.ticks + each.reapedTicks, 0);
    const seen = [...this.ticksSeen.values()].reduce((sum, ticks) => sum + ticks, 0);
    return TICK_SECONDS * Math.max(reapedTicks() - this.reapedBefore + left, seen);
  }

  /** Returns whether any was still running. */
  signal(name: NodeJS.Signals | 0): boolean {
    const running = this.sample().filter((each) => each.running);
    for (const { pid } of running) {
      try {
        process.kill(pid, name);
      } catch {
        // It has just ended, or has become another user's.
      }
    }
    return running.length > 0;
  }
}
