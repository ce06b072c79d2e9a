// The contenders' processes: a client and a server for each way of running.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const here = fileURLToPath(new URL('.', import.meta.url));
const started = new Set();
// A cold or busy server answers late, and a run must not begin on TCP for that.
const env = { SDP_FALLBACK_DELAY: '5000', ...process.env };

/** A Node process that speaks lines of JSON. `cpus` pins it, as taskset does. */
export function start(args, cpus) {
  const [command, ...rest] = [...(cpus ? ['taskset', '-c', cpus] : []), process.execPath, ...args];
  const child = spawn(command, rest, { cwd: here, env, stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const exited = once(child, 'exit').then(() => started.delete(child));
  started.add(child);
  return {
    pid: child.pid,
    send: (message) => child.stdin.write(`${JSON.stringify(message)}\n`),
    async next() {
      const { value, done } = await lines.next();
      if (done) throw new Error(`node ${args.join(' ')} has stopped`);
      return JSON.parse(value);
    },
    stop() {
      child.kill();
      return exited;
    },
  };
}

export function stopAll() {
  for (const child of started) child.kill();
}

/** How each flavour of process loads its sockets. */
const FLAVOURS = {
  sdp: (script) => [script, 'sdp-net'],
  preload: (script) => ['--import', 'sdp-net/register', script, 'sdp-net'],
  node: (script) => [script, 'node:net'],
};

/** A process that runs `answerCalls`. */
export function startCallee(flavour, script, nodeArgs = []) {
  const { pid, send, next, stop } = start([...nodeArgs, ...FLAVOURS[flavour](script)]);
  const call = (name, ...args) => {
    send([name, ...args]);
    return next();
  };
  return { pid, call, stop };
}

/** Resolves to the port or path of each of its servers. */
export function startServer(flavour, address, { cpus } = {}) {
  const options = flavour === 'sdp' ? [] : ['--web'];
  return start([...FLAVOURS[flavour]('server.mjs'), address, ...options], cpus).next();
}

export function startClient(flavour, { cpus } = {}) {
  const client = start(FLAVOURS[flavour]('client.mjs'), cpus);
  return (job) => {
    client.send(job);
    return client.next();
  };
}
