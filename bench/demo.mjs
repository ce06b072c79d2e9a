// `npm start`: streams checked data from a second process, over SDP and then over TCP.
import { subscribe } from 'node:diagnostics_channel';
import tcp from 'node:net';
import net from 'sdp-net';
import { roundTrips, stream } from '../dist/cli/workloads/client.js';
import { startServer, stopAll } from './processes.mjs';

async function measure(module, { port }, onConnect) {
  const connect = (options) => module.connect({ host: '127.0.0.1', port, ...options });
  const watched = (options) => connect(options).once('connect', onConnect);
  const { bytes, seconds } = await stream(watched, { size: 64 * 1024, milliseconds: 1000 });
  const { median } = await roundTrips(connect, { size: 64, milliseconds: 500 });
  return { bytes, speed: bytes / seconds / 1e6, median };
}

// The server has only just started, and may answer late.
net.configure({ fallbackDelay: 5000 });

subscribe('sdp-net:resize', ({ socket }) => {
  const { recvSize, recvWindow } = socket.sdpInfo();
  console.log(`Buffers grew to ${recvSize} bytes, and the window to ${recvWindow}.`);
});

try {
  const { net: place } = await startServer('sdp', '127.0.0.1');
  let transport;
  const ours = await measure(net, place, function () {
    transport = this.transport;
    console.log(`Transport: ${transport}. ${this.fallbackReason?.message ?? ''}`);
    const info = this.sdpInfo();
    if (info) console.log(`Buffers began at ${info.recvSize} bytes, with a window of ${info.recvWindow}.`);
  });
  console.log(`Received ${Math.round(ours.bytes / 1e6)} MB from another process, and checked every byte.`);
  const theirs = await measure(tcp, place, () => {});
  const round = (value) => Number(value.toPrecision(3));
  const row = (sdp, plain, gain) => ({
    [transport]: round(sdp),
    TCP: round(plain),
    'times faster': round(gain),
  });
  console.table({
    '64 KiB writes, MB/s': row(ours.speed, theirs.speed, ours.speed / theirs.speed),
    '64 B round trip, µs': row(ours.median, theirs.median, theirs.median / ours.median),
  });
} finally {
  stopAll();
}
