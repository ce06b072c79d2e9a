// The processes that hold one end of a connection in turn. Only a parent and its child can pass a socket, so they
// form a tree. Those that survive a script serve the next, since starting Node takes longer than most scripts.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import tcp from 'node:net';
import { createInterface } from 'node:readline';
import { onTestFinished } from 'vitest';
import { project, until } from '../../../support/index.mjs';

/** Whether its last thread has gone, and with that its descriptors. */
function isDead(pid) {
  try {
    return /State:\tZ.*Threads:\t1\n/s.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return true;
  }
}

/** A process that runs holder.cjs. */
class Holder {
  relatives = [];
  isAlive = true;
  #control;
  #answers = new EventEmitter();
  #calls = 0;

  constructor(pid, control, lines) {
    this.pid = pid;
    this.#control = control.on('close', () => (this.isAlive = false));
    lines.on('line', (line) => this.#answers.emit(...JSON.parse(line)));
  }

  async call(...command) {
    this.#control.write(`${JSON.stringify([++this.#calls, ...command])}\n`);
    return (await once(this.#answers, String(this.#calls)))[0];
  }

  signal(name) {
    try {
      if (this.isAlive) process.kill(this.pid, name);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }

  async stop() {
    this.signal('SIGSTOP');
    const threads = `/proc/${this.pid}/task`;
    const isStopped = (id) => readFileSync(`${threads}/${id}/status`, 'utf8').includes('State:\tT');
    await until(() => readdirSync(threads).every(isStopped));
  }

  /** `how` is 'exit' or a signal. */
  async die(how) {
    how === 'exit' ? this.call('exit') : this.signal(how);
    await until(() => isDead(this.pid));
    this.isAlive = false;
  }
}

export class Family {
  #name = `sdp-net-test-${randomUUID()}`;
  #members = new Map();
  #preload;

  /** Without `hasSdp`, every member is plain Node. All are killed after the test. */
  constructor(hasSdp) {
    this.#preload = hasSdp ? ['-r', 'sdp-net/register'] : [];
    const server = tcp.createServer((control) => {
      const lines = createInterface({ input: control }).on('error', () => {});
      control.on('error', () => {});
      lines.once('line', (pid) => this.#members.set(Number(pid), new Holder(Number(pid), control, lines)));
    });
    server.listen(`\0${this.#name}`);
    onTestFinished(async () => {
      server.close();
      await Promise.all([...this.#members.values()].map((member) => member.die('SIGKILL')));
    });
  }

  async #started(pid, isPlain) {
    return Object.assign(await until(() => this.#members.get(pid)), { isPlain });
  }

  /** The member that begins a script. Those that a socket can no longer reach from it are let go. */
  async first() {
    const living = [...this.#members.values()].filter((member) => member.isAlive);
    const first = living.find((member) => !member.isPlain) ?? (await this.#spawn());
    const reached = new Set([first]);
    for (const { relatives } of reached) for (const each of relatives) if (each.isAlive) reached.add(each);
    for (const member of this.#members.values()) {
      if (reached.has(member)) continue;
      await member.die('SIGKILL');
      this.#members.delete(member.pid);
    }
    return first;
  }

  #spawn() {
    const args = [...this.#preload, `${import.meta.dirname}/holder.cjs`, this.#name];
    const { pid } = spawn(process.execPath, args, { cwd: project, stdio: ['ignore', 'ignore', 'inherit'] });
    return this.#started(pid, false);
  }

  /** The parent or a child of `member`. With `isPlain`, it is one that never has sdp-net. */
  async relativeOf(member, isPlain) {
    const known = member.relatives.find((each) => each.isAlive && each.isPlain === isPlain);
    if (known) return known;
    const child = await this.#started(await member.call('fork', isPlain ? [] : this.#preload), isPlain);
    member.relatives.push(child);
    child.relatives.push(member);
    return child;
  }
}
