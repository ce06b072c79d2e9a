import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { onTestFinished } from 'vitest';

/** A directory with these files, until the test ends. */
export function directoryOf(files) {
  const directory = mkdtempSync(path.join(tmpdir(), 'sdp-net-loading-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, text] of Object.entries(files))
    writeFileSync(path.join(directory, name), text, { mode: 0o755 });
  return directory;
}

export const warningsIn = (stderr) => stderr.match(/.*Warning.*/g) ?? [];

/** Echoes once through `net`, and tells how each end saw it. It has no closure, so its text can go in a program. */
export function echo(net, sdp) {
  return new Promise((resolve) => {
    let peer;
    const server = net.createServer({ sdp }, (socket) => {
      peer = socket.pipe(socket);
    });
    server.on('error', ({ code, fallbackReason }) => resolve({ code, reason: fallbackReason?.code }));
    server.listen(0, '127.0.0.1', () => {
      const socket = net.connect({ port: server.address().port, host: '127.0.0.1' });
      socket.write('hello');
      socket.on('data', (data) => {
        const ends = [socket, peer];
        resolve({
          text: String(data),
          transports: ends.map((end) => end.transport),
          reasons: ends.map((end) => end.fallbackReason?.code ?? null),
        });
        socket.end();
        server.close();
      });
    });
  });
}

export const ON_SHM = { text: 'hello', transports: ['shm', 'shm'], reasons: [null, null] };
export const onTcp = (code) => ({ text: 'hello', transports: ['tcp', 'tcp'], reasons: [code, code] });
/** A loaded machine is no reason to fall back. */
export const PATIENT = { SDP_FALLBACK_DELAY: '20000' };
/** A statement that prints what `echo` finds. */
export const printEcho = (...args) => `(${echo})(${args}).then((seen) => console.log(JSON.stringify(seen)));`;
