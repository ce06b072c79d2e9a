// A cluster and its client, on any transport.
import { onTestFinished } from 'vitest';

/** `run(command, id)` has the primary fork, drain, kill, stop or block a worker. Their ids count from 1. */
export async function startCluster(host, { workers, listen, env }) {
  const args = [JSON.stringify(listen)];
  const primary = host.node(`${import.meta.dirname}/cluster.cjs`, { args, env });
  const blocked = new Set();
  const run = (command, id) => {
    blocked[['block', 'stop'].includes(command) ? 'add' : 'delete'](id);
    primary.send([command, id]);
    return primary.next();
  };
  // The others end with their primary.
  onTestFinished(async () => {
    for (const id of blocked) await run('kill', id);
  });
  for (let i = 0; i < workers; i++) primary.send(['fork']);
  let port;
  for (let i = 0; i < workers; i++) port = await primary.next();
  return { run, port };
}

async function client({ require, send, receive }, root, options) {
  // It would point the release at this build's addon.
  if (root !== 'sdp-net') delete process.env.SDP_NET_PREBUILD;
  const net = require(root);
  const ask = async () => {
    const socket = net.connect(options).end('?');
    let remotePort;
    socket.on('connect', () => ({ remotePort } = socket));
    const [id, port] = (await socket.toArray()).join('').split(' ');
    if (!id || port !== String(options.port) || remotePort !== options.port)
      throw new Error(`answer ${id} ${port}`);
    return `${socket.transport} ${id}`;
  };
  let tally = {};
  let left = 0;
  const keepAsking = async () => {
    while (left-- > 0) {
      const outcome = await ask().catch((error) => error.code ?? error.message);
      tally[outcome] = (tally[outcome] ?? 0) + 1;
    }
  };
  let running;
  for (;;) {
    const { count, atOnce = 1, background } = await receive();
    left = count;
    running ??= Promise.all(Array.from({ length: atOnce }, keepAsking));
    if (!background) await running;
    send(tally);
    if (!background) [running, tally] = [undefined, {}];
  }
}

/** Its results count each 'TRANSPORT WORKER' that answered, and each error. `root` is the sdp-net that it loads. */
export function startClient(host, options, root = 'sdp-net') {
  const child = host.node(client, { args: [root, options] });
  const request = (message) => {
    child.send(message);
    return child.next();
  };
  return {
    ask: (count, atOnce) => request({ count, atOnce }),
    /** Keeps asking while `work` runs. */
    async during(atOnce, work) {
      await request({ count: 1e6, atOnce, background: true });
      await work();
      return request({ count: 0 });
    },
    /** A worker joins its group a moment after 'listening'. */
    async meet(workers) {
      const met = new Set();
      for (let round = 0; round < 200; round++) {
        for (const outcome of Object.keys(await request({ count: workers.length }))) met.add(outcome);
        if (workers.every((worker) => met.has(worker))) return;
      }
      throw new Error(`met only ${[...met]}`);
    },
  };
}
