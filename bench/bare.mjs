// Workloads for a comparison with C programs, which neither check their bytes nor wait for a compiler.
import { once } from 'node:events';
import { openEcho, repeat, roundTrips, stream } from '../dist/cli/workloads/client.js';
import { encodeRequest, Service } from '../dist/cli/workloads/protocol.js';

const WARM_UP_CONNECTIONS = 16;
const ONREAD_BUFFER_SIZE = 256 * 1024;
// Slow start belongs to the setting up of a connection, which the C programs don't time either.
const UNTIMED_SHARE = 0.25;

/** V8 optimises a function after so many calls. Small messages on many connections make them soonest. */
export async function warmUp(connect, { milliseconds }) {
  const job = { size: 64, milliseconds: milliseconds / 2 };
  await Promise.all(Array.from({ length: WARM_UP_CONNECTIONS }, () => roundTrips(connect, job)));
  for (const onread of [false, true])
    await stream(connect, { size: 4096, milliseconds: milliseconds / 4, onread });
}

/** As their namesakes in lib/cli/workloads, but they only count the bytes. */
export const withoutChecks = {
  async stream(connect, { size, milliseconds, onread }) {
    let bytes = 0;
    let start;
    const restart = () => {
      bytes = 0;
      start = performance.now();
    };
    const take = (length) => {
      if (!start) {
        restart();
        setTimeout(restart, UNTIMED_SHARE * milliseconds);
      }
      bytes += length;
    };
    const socket = onread
      ? connect({ onread: { buffer: Buffer.allocUnsafeSlow(ONREAD_BUFFER_SIZE), callback: take } })
      : connect().on('data', (chunk) => take(chunk.length));
    socket.write(encodeRequest(Service.Stream, size, milliseconds));
    await once(socket, 'end');
    return { seconds: (performance.now() - start) / 1000, bytes };
  },

  async roundTrips(connect, job) {
    const socket = await openEcho(connect);
    const message = Buffer.alloc(job.size);
    let awaited;
    let finish;
    socket.on('data', (chunk) => {
      awaited -= chunk.length;
      if (awaited === 0) finish();
    });
    return repeat(job, (done) => {
      finish = done;
      awaited = job.size;
      socket.write(message);
    }).finally(() => socket.destroy());
  },
};

/** The time from connect() to the first answer. */
export const firstAnswers = (connect, { milliseconds, pause }) =>
  repeat({ milliseconds, size: 1, pause }, (done) => {
    const socket = connect().on('error', done);
    socket.once('data', () => done(void socket.end()));
    socket.write(Buffer.concat([encodeRequest(Service.Echo), Buffer.of(42)]));
  });
