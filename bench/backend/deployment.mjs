// The processes of one contender: with sdp-net, on TCP, or on Unix sockets.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, copyFileSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { findLibrary } from '../../dist/cli/library.js';
import { startCallee } from '../processes.mjs';

const TICK_MICROSECONDS = 1e6 / Number(execFileSync('getconf', ['CLK_TCK']));
// Below the range from which the kernel picks clients' ports.
let lastPort = 21_000;

/** In microseconds: of the process's children that have ended. */
const cpuOfReaped = (pid) =>
  readFileSync(`/proc/${pid}/stat`, 'latin1')
    .split(') ')[1]
    .split(' ')
    .slice(13, 15)
    .reduce((sum, ticks) => sum + ticks * TICK_MICROSECONDS, 0);

/** In microseconds: of the process, its threads, and all that it has started. */
function cpuOfTree(pid) {
  try {
    const threads = readdirSync(`/proc/${pid}/task`).map((thread) => `/proc/${pid}/task/${thread}`);
    const numbersIn = (file) => readFileSync(file, 'latin1').match(/\d+/g) ?? [];
    return [
      cpuOfReaped(pid),
      ...threads.map((thread) => numbersIn(`${thread}/schedstat`)[0] / 1000),
      ...threads.flatMap((thread) => numbersIn(`${thread}/children`)).map(cpuOfTree),
    ].reduce((sum, each) => sum + each);
  } catch {
    // It has just ended, and now counts in its parent.
    return 0;
  }
}

export class Deployment {
  folder = mkdtempSync(`${tmpdir()}/sdp-net-bench-`);
  #servers = [];
  #env = {};

  /** `under` is a command that runs the rest, such as taskset. */
  constructor(kind, under = []) {
    Object.assign(this, { kind, under });
    chmodSync(this.folder, 0o777);
    if (kind !== 'ours') return;
    // Other users may not be able to reach the checkout.
    copyFileSync(findLibrary(), `${this.folder}/libsdp-net.so`);
    const preload = createRequire(import.meta.url).resolve('sdp-net/register');
    this.#env = {
      LD_PRELOAD: `${this.folder}/libsdp-net.so`,
      NODE_OPTIONS: `--require "${preload}"`,
      SDP_ALLOW_USERS: '*',
    };
  }

  newPlace = (name) => ({
    port: ++lastPort,
    path: this.kind === 'unix' ? `${this.folder}/${name}.sock` : undefined,
  });

  #options = (plain) => ({ cwd: this.folder, env: { ...process.env, ...(!plain && this.#env) } });

  async #run([program, ...args], plain) {
    return (await promisify(execFile)(program, args.map(String), this.#options(plain))).stdout;
  }

  run = (command) => this.#run([...this.under, ...command]);
  runPlain = (command) => this.#run(command, true);

  /** Resolves once `probe` succeeds. A `plain` server lacks sdp-net. */
  async serve({ port }, command, { plain, probe = ['bash', '-c', `: </dev/tcp/127.0.0.1/${port}`] } = {}) {
    const [program, ...args] = [...this.under, ...command].map(String);
    const child = spawn(program, args, { ...this.#options(plain), stdio: ['ignore', 'ignore', 'inherit'] });
    const exited = once(child, 'exit');
    this.#servers.push({ pid: child.pid, stop: () => child.kill('SIGINT') && exited });
    for (
      let tries = 0;
      !(await this.runPlain(probe).then(
        () => true,
        () => false,
      ));
      tries++
    ) {
      if (tries === 200) throw new Error(`${command.join(' ')} does not listen`);
      await sleep(50);
    }
  }

  startNode({ plain } = {}) {
    const node = startCallee('node', 'backend/node.mjs', [], {
      under: this.under,
      env: this.#options(plain).env,
    });
    this.#servers.push(node);
    return node;
  }

  cpuMicroseconds = () => this.#servers.reduce((sum, { pid }) => sum + cpuOfTree(pid), cpuOfReaped('self'));

  async stop() {
    for (const server of this.#servers.reverse()) await server.stop();
    rmSync(this.folder, { recursive: true });
  }
}
