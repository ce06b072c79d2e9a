// Runs a script on two families of processes, and returns the result of each step.
import { sleep } from '../../../support/index.mjs';
import { Family } from './family.mjs';

const LONGEST_STEP_MS = 20_000;
const HUNG = 'no answer';

async function handOver(side, { plain, keepOpen, lastWrite, death }, receiver) {
  const sender = side.holder;
  receiver ??= await side.family.relativeOf(sender, plain);
  const results = await Promise.all([sender.call('send', receiver.pid, keepOpen), receiver.call('arrival')]);
  side.holder = receiver;
  if (lastWrite) results.push(await sender.call('write', ...lastWrite, lastWrite[1]));
  if (keepOpen) await sender.call('close');
  if (death) await sender.die(death);
  return results;
}

/** Any other action is a command of holder.cjs. */
const actions = {
  async listen(side) {
    side.port = await side.holder.call('listen');
  },
  connect: ({ holder, peer }, sdp) => holder.call('connect', peer.port, sdp),
  signal: ({ holder }, name) => holder.signal(name),
  continueAfter: ({ holder }, delay) => void sleep(delay).then(() => holder.signal('SIGCONT')),
  block: ({ holder }, time) => void holder.call('block', time),
  die: ({ holder }, how) => holder.die(how),
  flood(side, ...args) {
    side.flood = side.holder.call('write', ...args);
  },
  awaitFlood: (side) => side.flood,
  joined: ({ holder, hasSdp }) => !hasSdp || holder.call('joined'),
  handOver,
  async handOverBoth(side, ...hows) {
    const sides = [side, side.peer];
    const receivers = await Promise.all(
      sides.map(({ family, holder }, index) => family.relativeOf(holder, hows[index].plain)),
    );
    return Promise.all(sides.map((each, index) => handOver(each, hows[index], receivers[index])));
  },
};

function withinLimit(result) {
  let timer;
  const limit = new Promise((resolve) => (timer = setTimeout(resolve, LONGEST_STEP_MS, HUNG)));
  return Promise.race([result, limit]).finally(() => clearTimeout(timer));
}

/** Returns a function that runs one script after another, under the preload or on plain Node. */
export function scriptRunner(hasSdp) {
  const [client, server] = [0, 1].map(() => ({ hasSdp, family: new Family(hasSdp) }));
  Object.assign(client, { peer: server });
  Object.assign(server, { peer: client });
  const sides = { client, server };

  return async (script) => {
    await Promise.all([client, server].map(async (side) => (side.holder = await side.family.first())));
    const log = [];
    for (const [name, action, ...args] of script) {
      const side = sides[name];
      const act = actions[action] ?? (({ holder }) => holder.call(action, ...args));
      const result = await withinLimit(act(side, ...args));
      log.push(`${name} ${action} ${JSON.stringify(args)}: ${JSON.stringify(result ?? null)}`);
      if (result === HUNG) return { log, hung: true };
    }
    const living = [client.holder, server.holder].filter((holder) => holder.isAlive);
    await Promise.all(living.map((holder) => holder.call('close')));
    const sent = await Promise.all(living.map((holder) => holder.call('takeBytesSentOnSdp')));
    return { log, hung: false, tookSdp: sent.some((bytes) => bytes > 0) };
  };
}
