// Workloads through Node's own HTTP clients and the ws package, which know nothing of SDP.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { repeat } from '../dist/cli/workloads/client.js';

export const BODY = 'x'.repeat(64);

export function selfSigned() {
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout -';
  const pem = execFileSync('openssl', request.split(' '), { stdio: ['ignore', 'pipe', 'ignore'] });
  return { key: pem, cert: pem };
}

const check = (body) => (body === BODY ? undefined : new Error(`Wrong answer: ${body}`));

function collect(stream, done) {
  let body = '';
  stream.on('data', (chunk) => {
    body += chunk;
  });
  stream.on('end', () => done(check(body)));
}

async function requests(client, host, { port, path }, { milliseconds, connections = 1 }) {
  const agent = new client.Agent({ keepAlive: true, rejectUnauthorized: false });
  const step = (done) =>
    client
      .get({ host, port, socketPath: path, agent }, (response) => collect(response, done))
      .on('error', done);
  const lanes = await Promise.all(
    Array.from({ length: connections }, () => repeat({ milliseconds, size: BODY.length }, step)),
  );
  agent.destroy();
  const count = lanes.reduce((sum, lane) => sum + lane.count, 0);
  return { ...lanes[0], count, bytes: count * BODY.length };
}

export const webWorkloads = {
  http: (host, places, job) => requests(http, host, places.http, job),
  https: (host, places, job) => requests(https, host, places.https, job),

  async http2(host, places, { milliseconds }) {
    const session = http2.connect('https://bench', { host, ...places.http2, rejectUnauthorized: false });
    await once(session, 'connect');
    const step = (done) => collect(session.request({ ':path': '/' }).on('error', done), done);
    return repeat({ milliseconds, size: BODY.length }, step).finally(() => session.close());
  },

  async websocket(host, places, { milliseconds }) {
    const { WebSocket } = await import('ws');
    const ws = new WebSocket('ws://bench', { createConnection: () => net.connect({ host, ...places.http }) });
    await once(ws, 'open');
    let finish;
    ws.on('message', (data) => finish(check(data.toString())));
    const step = (done) => {
      finish = done;
      ws.send(BODY);
    };
    return repeat({ milliseconds, size: BODY.length }, step).finally(() => ws.close());
  },
};
