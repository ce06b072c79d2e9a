import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { certificate, scratch } from '../preload/support.mjs';
import { local, pattern, sleep } from '../support/index.mjs';
import { runNginx } from './nginx.mjs';
import { childrenOf, folder, freePort, needsRootAnd, nodeUnderBoth, stat, underLibrary } from './support.mjs';

const TRUSTS_NGINX = { SDP_ALLOW_USERS: 'www-data' };

async function startNginx(context, body) {
  needsRootAnd(context, '/usr/sbin/nginx', '/usr/bin/hey');
  const port = await freePort();
  const http = `sendfile on; client_max_body_size 0; ${body(`127.0.0.1:${port}`)}`;
  const nginx = await runNginx(context, { port, http, env: { SDP_ALLOW_USERS: 'root' } });
  return { nginx, port };
}

async function joinedIn(nginx) {
  const reports = await stat(...childrenOf(nginx));
  return reports.reduce((sum, { totals }) => sum + (totals?.transports.shm?.connections ?? 0), 0);
}

async function echoServer({ require, send, receive }) {
  const requests = { shm: 0, tcp: 0 };
  const server = require('node:http').createServer(async (request, response) => {
    requests[request.socket.transport]++;
    response.end(Buffer.concat(await request.toArray()));
  });
  server.listen(0, '127.0.0.1', () => send(server.address().port));
  await receive();
  server.close();
  return requests;
}

// As on TCP, a reload closes idle connections, and a request that crosses that must be sent again.
async function load({ require, send, receive }, port) {
  const http = require('node:http');
  const { pattern, seeded } = require('./test/support/data.cjs');
  const agent = new http.Agent({ keepAlive: true });
  const [random, bytes] = [seeded(1), pattern(400_000)];
  const results = { shm: 0, tcp: 0, wrong: 0 };
  let isOver = false;
  async function ask() {
    const body = bytes.subarray(0, random(random(20) === 0 ? bytes.length : 2000));
    const request = http.request({ host: '127.0.0.1', port, method: 'PUT', agent }).end(body);
    request.on('error', () => {});
    const [response] = await require('node:events')
      .once(request, 'response')
      .catch((error) =>
        request.reusedSocket && /ECONNRESET|EPIPE/.test(error.code) ? [] : Promise.reject(error),
      );
    if (!response) return;
    results[response.socket.transport]++;
    if (response.statusCode !== 200 || !Buffer.concat(await response.toArray()).equals(body)) results.wrong++;
  }
  const lanes = Array.from({ length: 8 }, async () => {
    while (!isOver) await ask();
  });
  send('started');
  await receive();
  isOver = true;
  await Promise.all(lanes);
  agent.destroy();
  return results;
}

test('before a Node server, it loses nothing while it reloads every two seconds under load', async (context) => {
  const server = nodeUnderBoth(echoServer, [], TRUSTS_NGINX);
  const inner = await server.next();
  const { nginx, port } = await startNginx(
    context,
    (address) => `upstream api { server 127.0.0.1:${inner}; keepalive 16; }
      server { listen ${address}; location / { proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; } }`,
  );
  const client = nodeUnderBoth(load, [port], TRUSTS_NGINX);
  await client.next();
  for (let reloads = 0; reloads < 4; reloads++) {
    await sleep(2000);
    nginx.kill('SIGHUP');
  }
  client.end('null\n');
  const front = await client.result();
  server.end('null\n');
  const back = await server.result();
  expect(front.wrong).toBe(0);
  for (const { shm, tcp } of [front, back]) expect(shm).toBeGreaterThan(tcp);
});

test.for(['http', 'https'])('curl fetches a large file by %s', async (scheme, context) => {
  certificate();
  const pem = `${scratch}/localhost.pem`;
  const tls = scheme === 'https' ? `ssl; ssl_certificate ${pem}; ssl_certificate_key ${pem}` : '';
  const { nginx, port } = await startNginx(
    context,
    (address) => `server { listen ${address} ${tls}; root ${folder}; }`,
  );
  const bytes = pattern(60e6);
  writeFileSync(`${folder}/large`, bytes);
  const curl = ['curl', '-fsS', '--noproxy', '*', '--cacert', pem, '-o', `${folder}/got`];
  await local.run([...curl, `${scheme}://127.0.0.1:${port}/large`], underLibrary(TRUSTS_NGINX));
  expect(readFileSync(`${folder}/got`).equals(bytes)).toBe(true);
  expect(await joinedIn(nginx)).toBe(1);
});

test('a Go program passes the hooks by, and is served on TCP', async (context) => {
  const { nginx, port } = await startNginx(
    context,
    (address) => `server { listen ${address}; return 200 ok; }`,
  );
  const report = await local.run(
    ['hey', '-n', 4000, '-c', 4, `http://127.0.0.1:${port}/`],
    underLibrary(TRUSTS_NGINX),
  );
  expect(report).toMatch(/\[200\]\s+4000 responses/);
  const reports = await stat(...childrenOf(nginx));
  expect(new Set(reports.flatMap(({ totals }) => Object.keys(totals?.transports ?? {})))).toEqual(
    new Set(['tcp']),
  );
});
