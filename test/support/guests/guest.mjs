import { randomUUID } from 'node:crypto';
import net from 'node:net';
import { createInterface } from 'node:readline';
import { Child } from '../children/child.mjs';
import { Host, project } from '../children/host.mjs';
import { searchPath } from './kernel.mjs';

const NOBODY = 65534;

/** One of the two hosts. README.md describes its methods' options. */
export class Guest extends Host {
  /** What was started since the last `killAll`. */
  processes = [];
  #socket;
  #pending = new Map();
  #death;
  #guest;

  constructor({ name, address, address6, second, agent, monitor }) {
    super();
    Object.assign(this, { name, address, address6, second });
    this.#guest = Boolean(monitor);
    this.#socket = net.connect(agent).on('close', () => this.#die('its agent is gone'));
    createInterface({ input: this.#socket })
      .on('line', (line) => this.#dispatch(JSON.parse(line)))
      .on('error', (error) => this.#die(error.message));
  }

  #dispatch(reply) {
    if (reply.died) return this.#die(reply.died);
    this.#pending.get(reply.id)?.(reply);
    if (reply.done) this.#pending.delete(reply.id);
  }

  #die(reason) {
    this.#death ??= `host ${this.name}: ${reason}`;
    const done = { status: null, signal: 'SIGKILL' };
    for (const id of this.#pending.keys()) this.#dispatch({ id, fd: 2, text: this.#death, done });
  }

  /** Opens an exchange with the agent, and returns the function that sends its requests. */
  #open(onReply, id = randomUUID()) {
    if (this.#death) throw new Error(this.#death);
    this.#pending.set(id, onReply);
    return (request) => this.#socket.write(`${JSON.stringify({ id, ...request })}\n`);
  }

  start(label, argv, messageFd, { env, cwd = project, user = false, rootless, memlock, input, keep }) {
    if (rootless) argv.unshift('unshare', '--map-root-user');
    if (user && (this.#guest || process.getuid() === 0)) {
      argv.unshift('setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups');
    }
    if (memlock !== undefined) argv.unshift('prlimit', `--memlock=${memlock}`);

    const request = this.#open((reply) => child.handle(reply), keep);
    const child = new Child(`${this.name}: ${label}`, request, messageFd);
    this.processes.push(child);
    request({ type: 'spawn', argv, cwd, env: { PATH: searchPath, ...env }, ordinaryUser: user, keep });
    if (input !== undefined) child.end(input);
    return child;
  }

  /** Makes a guest forget what it has cached of the host's files. */
  async refresh() {
    if (this.#guest) await this.run('echo 2 >/proc/sys/vm/drop_caches');
  }

  /** Ends all that was started on this host without `keep`, and waits until it is gone. */
  async killAll({ keptToo = false } = {}) {
    const { done } = await new Promise((resolve) => this.#open(resolve)({ type: 'killAll', keptToo }));
    this.processes = [];
    if (this.#death) throw new Error(this.#death);
    if (done.survivors) throw new Error(`host ${this.name}: a process outlived SIGKILL`);
  }

  detach() {
    this.#socket.destroy();
  }
}
