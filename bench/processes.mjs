// The contenders' processes: a client and a server for each way of running.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const here = fileURLToPath(new URL('.', import.meta.url));
const started = new Set();
// A cold or busy server answers late, and a run must not begin on TCP for that.
const PATIENT = { SDP_FALLBACK_DELAY: '5000', ...process.env };

/** A Node process that speaks lines of JSON. `under` is a command that runs the rest. */
export function start(args, { under = [], env = PATIENT } = {}) {
  const [command, ...rest] = [...under, process.execPath, ...args];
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

const buildReleased = () =>
  execFileSync(`${here}../test/support/build-released`, { encoding: 'utf8' }).trim();

/** How each flavour of process loads its sockets. */
const FLAVOURS = {
  sdp: (script) => [script, 'sdp-net'],
  preload: (script) => ['--import', 'sdp-net/register', script, 'sdp-net'],
  node: (script) => [script, 'node:net'],
  released: (script) => [script, `${buildReleased()}/dist/index.mjs`],
};

/** A process that runs `answerCalls`. */
export function startCallee(flavour, script, nodeArgs = [], options = {}) {
  const { pid, send, next, stop } = start([...nodeArgs, ...FLAVOURS[flavour](script)], options);
  const call = (name, ...args) => {
    send([name, ...args]);
    return next();
  };
  return { pid, call, stop };
}

/** Resolves to the port at which it listens. */
export const startServer = (flavour, address) => start([...FLAVOURS[flavour]('server.mjs'), address]).next();

export function startClient(flavour) {
  const client = start(FLAVOURS[flavour]('client.mjs'));
  return (job) => {
    client.send(job);
    return client.next();
  };
}
