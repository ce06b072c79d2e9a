// Runs seeded scripts over node:net and over sdp-net, once each, in a process of their own.
import { once } from 'node:events';
import tcp from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import sdpNet from 'sdp-net';
import { runScript } from './run.mjs';
import { makeScript, withJoinsAndLeaves } from './script.mjs';

/** What runScript runs on. `flush` makes a round trip on another connection, behind whatever is on its way. */
async function network(net, host, transport, isRdma) {
  const sdp = { transports: [transport] };
  const server = net.createServer({ sdp, noDelay: true }, (socket) => socket.pipe(socket));
  await once(server.listen(0, host), 'listening');
  const marker = net.connect({ host, port: server.address().port, sdp, noDelay: true });
  await once(marker, 'connect');
  server.close();
  const flush = () => {
    marker.write('.');
    return once(marker, 'data');
  };
  return { net, host, sdp, flush, isRdma };
}

const neverResets = {
  ...sdpNet,
  connect: (options) =>
    Object.assign(sdpNet.connect(options), { resetAndDestroy: tcp.Socket.prototype.destroy }),
};

/** Stops at the first difference. With `faulty`, sdp-net is given a fault for the comparison to find. */
export async function compare({ first, count, host, transport, faulty }) {
  const isRdma = transport === 'rdma';
  const reference = await network(tcp, host, 'tcp', isRdma);
  const tested = await network(faulty ? neverResets : sdpNet, host, transport, isRdma);
  const outcome = { raced: 0, onSdp: 0, changed: 0 };
  for (let seed = first; seed < first + count && !outcome.difference; seed++) {
    const script = isRdma ? makeScript(seed) : withJoinsAndLeaves(makeScript(seed), seed);
    const expected = await runScript(reference, script);
    const actual = await runScript(tested, script, expected);
    if (!isDeepStrictEqual(actual.observed, expected.observed))
      outcome.difference = { seed, script, expected: expected.observed, actual: actual.observed };
    outcome.raced += expected.raced;
    outcome.onSdp += actual.transports.has(transport);
    outcome.changed += actual.transports.size > 1;
  }
  return outcome;
}
