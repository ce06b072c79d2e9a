// What is measured of unchanged programs. A row's `start(deployment)` resolves to a function that puts load on them
// for so many seconds. `onTcp` is the largest share of TCP's segments that may be left, which proves the transport.
import { busyCores, cpuQuota, oneCore } from './conditions.mjs';
import { nginx, nodeClient, nodeServer, pgbench, postgres, redis, redisBenchmark, wrk } from './programs.mjs';

const ALL_OFF_TCP = 0.05;
const VISITORS = 16;

const withRedisBenchmark = (clients, options) => async (deployment) => {
  const place = await redis(deployment, options);
  return (seconds) => redisBenchmark(deployment, place, clients, seconds);
};
const withPgbench = (clients) => async (deployment) => {
  const place = await postgres(deployment);
  return (seconds) => pgbench(deployment, place, clients, seconds);
};
const withNode = (serve, lanes) => async (deployment) =>
  nodeClient(deployment, serve.name, await serve(deployment), lanes);

const behindNginx = (startUpstream, options) => async (deployment) => {
  const place = await nginx(deployment, await startUpstream(deployment), options);
  return (seconds) => wrk(deployment, place, options?.visitors ?? VISITORS, seconds, { plain: true });
};
const serverWithStores = async (deployment) =>
  nodeServer(deployment, { redis: await redis(deployment), postgres: await postgres(deployment) });
const oneRequestEach = (lanes, options) => async (deployment) =>
  nodeClient(deployment, 'oneRequestEach', await nodeServer(deployment, undefined, options), lanes);

const wholeBackend = (name, visitors, condition) => ({
  name,
  start: behindNginx(serverWithStores, { visitors }),
  onTcp: 0.4,
  condition,
  unix: !condition,
});
const hop = (name, start) => ({ name, start, onTcp: ALL_OFF_TCP, unix: true });

export const BACKEND = [
  wholeBackend('Whole backend, 1 visitor', 1),
  wholeBackend(`Whole backend, ${VISITORS} visitors`, VISITORS),
  hop('redis-benchmark, 1 client', withRedisBenchmark(1)),
  hop('redis-benchmark, 50 clients', withRedisBenchmark(50)),
  hop('ioredis, 1 in flight', withNode(redis, 1)),
  hop('ioredis, 16 in flight', withNode(redis, 16)),
  hop('pgbench, 1 client', withPgbench(1)),
  hop('pgbench, 8 clients', withPgbench(8)),
  hop('pgbench, 32 clients', withPgbench(32)),
  hop('pg, 1 in flight', withNode(postgres, 1)),
  hop('pg, 8 in flight', withNode(postgres, 8)),
  {
    name: 'wrk and nginx',
    onTcp: ALL_OFF_TCP,
    async start(deployment) {
      const place = await nginx(deployment);
      return (seconds) => wrk(deployment, place, VISITORS, seconds);
    },
  },
  { name: 'nginx before Node', start: behindNginx(nodeServer), onTcp: 0.7, unix: true },
];

export const WORST_CASES = [
  { name: 'One request a connection, 1 at a time', start: oneRequestEach(1) },
  { name: 'One request a connection, 16 at a time', start: oneRequestEach(16) },
  { name: 'nginx before Node, no keep-alive', start: behindNginx(nodeServer, { keepAlive: false }) },
  { name: 'Plain server, one request a connection', start: oneRequestEach(16, { plain: true }) },
  { name: 'Plain Redis, 50 clients', start: withRedisBenchmark(50, { plain: true }) },
  {
    name: 'Files and pipes, 512 B a call',
    start: (deployment) => async (seconds) => {
      const [count, began] = [1e6 * seconds, performance.now()];
      await deployment.run([
        'sh',
        '-c',
        `dd if=/dev/zero count=${count} status=none | dd of=/dev/null status=none`,
      ]);
      return { count, seconds: (performance.now() - began) / 1000 };
    },
  },
  {
    name: 'Busy cores: redis-benchmark, 1 client',
    start: withRedisBenchmark(1),
    onTcp: ALL_OFF_TCP,
    condition: busyCores,
  },
  wholeBackend(`Busy cores: whole backend, ${VISITORS} visitors`, VISITORS, busyCores),
  wholeBackend('CPU quota: whole backend, 1 visitor', 1, cpuQuota),
  wholeBackend(`CPU quota: whole backend, ${VISITORS} visitors`, VISITORS, cpuQuota),
  wholeBackend(`One core: whole backend, ${VISITORS} visitors`, VISITORS, oneCore),
  {
    name: 'Sparse: ioredis, 200 requests a second',
    onTcp: ALL_OFF_TCP,
    async start(deployment) {
      const load = await withNode(redis, 1)(deployment);
      return (seconds) => load(seconds, 5);
    },
  },
];
