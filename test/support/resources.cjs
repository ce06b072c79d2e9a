// What this process holds and has spent.
const { readdirSync, readFileSync } = require('node:fs');
const { sleep } = require('./wait.cjs');

const status = (field) => Number(readFileSync('/proc/self/status', 'utf8').match(`${field}:\\s*(\\d+)`)[1]);

/** What must all come back once every connection has closed. Mappings are those of links and devices. */
function held() {
  const { connections, bufferBytes, largeSockets, verbs } = require('sdp-net').stats();
  return {
    connections,
    bufferBytes,
    largeSockets,
    queuePairs: verbs.queuePairs,
    descriptors: readdirSync('/proc/self/fd').length,
    mappings: readFileSync('/proc/self/maps', 'utf8').match(/memfd:|infiniband/g)?.length ?? 0,
  };
}

const sharedBytes = () => 1024 * status('RssShmem');

/** Bytes in use by JavaScript, after a collection, and in shared memory. Needs --expose-gc. */
function liveBytes() {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external + sharedBytes();
}

function cpuMilliseconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** The time for which a thread has run, by its folder in /proc. */
const threadMilliseconds = (task = '/proc/thread-self') =>
  Number.parseInt(readFileSync(`${task}/schedstat`, 'utf8'), 10) / 1e6;

/** The time for which the event loop's thread runs while the caller waits, and how often it is woken. */
async function activityDuring(milliseconds) {
  const before = { cpu: threadMilliseconds(), sleeps: status('voluntary_ctxt_switches') };
  await sleep(milliseconds);
  return {
    cpu: threadMilliseconds() - before.cpu,
    wakeUps: status('voluntary_ctxt_switches') - before.sleeps,
  };
}

/** The folders in /proc of sdp-net's own threads. */
const backgroundThreads = () =>
  readdirSync('/proc/self/task')
    .map((id) => `/proc/self/task/${id}`)
    .filter((task) => readFileSync(`${task}/comm`, 'utf8') === 'sdp-net\n');

module.exports = {
  activityDuring,
  backgroundThreads,
  cpuMilliseconds,
  held,
  liveBytes,
  sharedBytes,
  threadMilliseconds,
};
