// agent.cjs [PORT CGROUP]: runs commands on one host. It speaks JSON lines, on a guest's
// virtio-serial port or else on its standard input and output.
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const { createInterface } = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');

const [port, cgroup] = process.argv.slice(2);
const fd = port && fs.openSync(port, 'r+');
const input = port ? fs.createReadStream('', { fd }) : process.stdin;
const output = port ? fs.createWriteStream('', { fd }) : process.stdout;
const children = new Map();

const reply = (message) => output.write(`${JSON.stringify(message)}\n`);

function signalGroup(child, signal) {
  try {
    if (child?.pid) process.kill(-child.pid, signal);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** Without udev, the nodes of a device that a test has added would be root's alone. */
function openDeviceNodes() {
  for (const name of fs.readdirSync('/dev/infiniband')) fs.chmodSync(`/dev/infiniband/${name}`, 0o666);
}

const requests = {
  spawn({ id, argv, cwd, env, ordinaryUser, keep }) {
    if (children.has(id)) return reply({ id, pid: children.get(id).pid });
    if (cgroup && ordinaryUser) openDeviceNodes();
    // A cgroup also holds the descendants that leave the process group.
    const join = cgroup && !keep ? `echo 0 >${cgroup}/cgroup.procs; ` : '';
    const child = spawn('/bin/sh', ['-c', `${join}exec "$@"`, 'sh', ...argv], {
      cwd,
      env,
      detached: true,
      stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
    });
    children.set(id, Object.assign(child, { keep }));
    child.on('error', (error) => reply({ id, fd: 2, text: error.message }));
    // A command need not read its input.
    child.stdin.on('error', () => {});
    for (const fd of [1, 2, 3]) {
      child.stdio[fd].setEncoding('utf8').on('data', (text) => reply({ id, fd, text }));
    }
    child.on('close', (status, signal) => {
      children.delete(id);
      reply({ id, done: { status, signal } });
    });
    reply({ id, pid: child.pid });
  },
  write: ({ id, base64 }) => children.get(id)?.stdin.write(base64, 'base64'),
  end: ({ id }) => children.get(id)?.stdin.end(),
  kill: ({ id, signal }) => signalGroup(children.get(id), signal),

  async killAll({ id, keptToo }) {
    const doomed = () => [...children.values()].filter((child) => keptToo || !child.keep);
    for (const child of doomed()) signalGroup(child, 'SIGKILL');
    if (cgroup) fs.writeFileSync(`${cgroup}/cgroup.kill`, '1');
    const populated = () =>
      cgroup && fs.readFileSync(`${cgroup}/cgroup.events`, 'utf8').includes('populated 1');
    const deadline = Date.now() + 30_000;
    while ((doomed().length > 0 || populated()) && Date.now() < deadline) await sleep(10);
    reply({ id, done: { survivors: doomed().length > 0 || Boolean(populated()) } });
  },
};

createInterface({ input })
  .on('line', (line) => {
    const request = JSON.parse(line);
    requests[request.type](request);
  })
  .on('close', () => {
    for (const child of children.values()) signalGroup(child, 'SIGKILL');
    process.exit();
  });
reply({ ready: true });
