// node test/rdma/volume.mjs [STREAM_MIB] [WRITE_MIB]: more than 4 GiB on one connection, and a single write of
// 1 GiB, both copied and lent. Emulated hosts need too long for this to be part of the suite.
import assert from 'node:assert/strict';
import { withHosts } from '../rxe/hosts.mjs';
import { startProgram } from './support/program.mjs';

const MiB = 2 ** 20;
const [stream = 4200 * MiB, write = 1024 * MiB] = process.argv.slice(2).map((text) => Number(text) * MiB);

await withHosts(async ({ a, b }) => {
  const [A, B] = [a, b].map((host) => startProgram(host));
  const listener = await A.listen({ port: 0 });
  const { port } = await listener.state();
  for (const [bytes, size, zeroCopyThreshold] of [
    [stream, 65536, 0],
    [write, write, 0],
    [write, write, MiB],
  ]) {
    const client = await B.connect({
      host: A.address,
      port,
      sdp: { transports: ['rdma'], zeroCopyThreshold },
    });
    await client.send(bytes, { sizes: [size], end: true });
    const server = await listener.accept();
    const { transport, received, intact } = await server.received(bytes);
    assert.deepEqual({ transport, received, intact }, { transport: 'rdma', received: bytes, intact: true });
    await server.call('end');
    assert.deepEqual((await client.closed()).events, ['connect', 'end', 'close']);
    console.log(
      `${bytes / MiB} MiB intact, in writes of ${size} bytes, zeroCopyThreshold ${zeroCopyThreshold}`,
    );
  }
});
