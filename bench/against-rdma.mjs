// sdp-net against its last release, perftest, rsockets and TCP, between two Soft-RoCE hosts in one boot.
import { execFileSync } from 'node:child_process';
import { whyUnavailable, withHosts } from '../test/support/guests/hosts.mjs';
import { compare } from './measure.mjs';
import { METRICS, sizeName } from './rows.mjs';

const KiB = 1024;
// Emulated hosts are slow, and V8 needs seconds there to compile the hot paths.
const WARM_UP_RUNS = 10;
const RDMA_ONLY = { transport: 'rdma', sdp: { transports: ['rdma'] } };

/** The numbers on the last line of `output` that matches `pattern`. */
function numbersIn(output, pattern) {
  const line = output.split('\n').findLast((each) => pattern.test(each));
  if (!line) throw new Error(`No result in:\n${output}`);
  return line.trim().split(/\s+/).map(Number.parseFloat);
}

function peers({ a, b }) {
  let port = 20000;
  // Neither program says when it listens, and ib_send_lat now and then waits for ever, so a run is tried again.
  async function pair(command, toServer) {
    for (let tries = 0; tries < 5; tries++) {
      const both = `timeout -s KILL 10 ${command} -p ${++port}`;
      const server = a.spawn(both);
      const { status, stdout } = await b.spawn(`sleep 0.5; ${both} ${toServer}`).exit();
      await server.exit();
      if (status === 0) return stdout;
      console.error(`Trying ${command} again.`);
    }
    throw new Error(`${command} keeps failing`);
  }
  const perftest = (command) => pair(`${command} -F -d rxe0 -x 1`, a.address);
  return {
    async sendBandwidth(size, count) {
      const [, , , , millionsPerSecond] = numbersIn(
        await perftest(`ib_send_bw -s ${size} -n ${count}`),
        /^ *\d+ +\d+ /,
      );
      return { bytes: millionsPerSecond * 1e6 * size, seconds: 1 };
    },
    // With events: on a one-core guest, polling starves the kernel thread that moves the packets.
    async sendLatency(size, count) {
      const [, , , , oneWay] = numbersIn(
        await perftest(`ib_send_lat -e -s ${size} -n ${count}`),
        /^ *\d+ +\d+ /,
      );
      return { median: 2 * oneWay };
    },
    // It sends `count` messages one way and then as many back, and reports the time of both.
    async rstream(size, count) {
      const command = `rstream -T b -S ${size} -C ${count} -I 1`;
      const [, , , , , seconds] = numbersIn(await pair(command, `-s ${a.address}`), /^custom/);
      return { bytes: 2 * size * count, seconds };
    },
  };
}

/** What the adapter was asked to do for each Data message, at both ends together. */
function countsOf({ sender, receiver }) {
  const both = (of) => (of(sender) + of(receiver)) / (sender.sent.data + receiver.sent.data);
  const names = {
    'Sends inline': 'inlineSends',
    'Sends signaled': 'signaledSends',
    'ibv_post_send calls': 'sendPosts',
    'ibv_post_recv calls': 'receivePosts',
    'ibv_poll_cq calls that found work': 'completionBatches',
    'Completion interrupts': 'interrupts',
    Registrations: 'registrations',
  };
  return {
    'Payload bytes': both((stats) => stats.bytesSent),
    'Credit updates': both((stats) => stats.sent.creditUpdate),
    ...Object.fromEntries(
      Object.entries(names).map(([name, key]) => [name, both((stats) => stats.verbs[key])]),
    ),
  };
}

async function measure(hosts, released, { rounds, milliseconds, wanted }) {
  const { a, b } = hosts;
  const serve = (module, env) => a.node('bench/server.mjs', { args: [module, a.address], env }).next();
  const contender = (module) => {
    const client = b.node('bench/client.mjs', { args: [module] });
    const warmServers = new Set();
    return (job, places, how = RDMA_ONLY) => {
      const target = { host: a.address, places, ...how };
      const run = (what, length = 1) => {
        client.send({ ...what, milliseconds: length * milliseconds, target });
        return client.next();
      };
      let checked = false;
      return async () => {
        if (!warmServers.has(places)) await run({ workload: 'warmUp' }, WARM_UP_RUNS);
        warmServers.add(places);
        // The C peers don't look at their bytes, so Node does that only in a run that isn't counted.
        if (!checked) await run(job);
        checked = true;
        return run({ ...job, unchecked: true });
      };
    };
  };
  const [ours, overTcp] = [contender('sdp-net'), contender('node:net')];
  const usual = await serve('sdp-net');
  const plain = await serve('node:net');
  const lending = await serve('sdp-net', { SDP_ZERO_COPY_THRESHOLD: `${64 * KiB}` });
  const copying = await serve('sdp-net', { SDP_ZERO_COPY_THRESHOLD: '0' });
  const [old, oldServer] = [contender(released), await serve(released)];
  const peer = peers(hosts);
  const bulk = { workload: 'stream', size: 64 * KiB };
  const small = { workload: 'stream', size: 64 };
  const echo = { workload: 'roundTrips', size: 64 };
  const ib_send_bw = () => peer.sendBandwidth(64 * KiB, 300);
  const against = (job, others) => [
    ours(job, usual),
    { '0.2.0': old(job, oldServer), ...others, 'node:net': overTcp(job, plain) },
  ];
  // The pause lets each connection's handshake and close finish, so that the next begins on idle hosts.
  const first = { workload: 'firstAnswers', pause: 150 };
  const rows = [
    [
      '64 KiB writes',
      'throughput',
      ...against(bulk, { ib_send_bw, rstream: () => peer.rstream(64 * KiB, 100) }),
    ],
    ['64 KiB writes, onread', 'throughput', ours({ ...bulk, onread: true }, usual), { ib_send_bw }],
    ['64 B round trip', 'latency', ...against(echo, { ib_send_lat: () => peer.sendLatency(64, 200) })],
    ['64 B writes', 'throughput', ...against(small, { rstream: () => peer.rstream(64, 1000) })],
    [
      'First answer, default options',
      'latency',
      ours(first, usual, {}),
      { '0.2.0': old(first, oldServer, {}), TCP: overTcp(first, plain) },
    ],
    ['First answer, without tcp', 'latency', ours(first, usual), { TCP: overTcp(first, plain) }],
    ...[256 * KiB, 4096 * KiB].map((size) => {
      const job = { workload: 'stream', size };
      const name = `${sizeName(size)} writes, lent`;
      return [name, 'throughput', ours(job, lending), { copied: ours(job, copying) }];
    }),
  ];

  const results = [];
  for (const [name, metric, run, others] of rows.filter(([name]) => wanted({ name }))) {
    const result = await compare({ 'sdp-net': run, ...others }, METRICS[metric], rounds);
    console.error(`Measured ${name}.`);
    results.push({ name, metric, ...result, counts: countsOf(result.lastRun) });
  }
  return results;
}

export async function measureRdma(plan) {
  const why = whyUnavailable();
  if (why) console.error(`Skipped Soft-RoCE: ${why}`);
  if (why) return [];
  const released = execFileSync('test/support/build-released', { encoding: 'utf8' }).trim();
  return withHosts((hosts) => measure(hosts, `${released}/dist/index.mjs`, plan));
}
