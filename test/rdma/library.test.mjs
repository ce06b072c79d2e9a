// Unchanged programs under libsdp-net.so, with default options, between the hosts.
import { writeFileSync } from 'node:fs';
import { cli } from '../cli/cli.mjs';
import { pattern, project } from '../support/index.mjs';
import { eventually, expect, MiB, test } from './support/index.mjs';

const LD_PRELOAD = `${project}/build/Release/libsdp-net.so`;
const underLibrary = { env: { LD_PRELOAD } };

async function totalsOn(host) {
  const reports = JSON.parse((await cli(['stat', '--json'], {}, host)).stdout);
  const totals = reports
    .filter(({ program }) => /^(redis|nginx)/.test(program))
    .flatMap((report) => report.totals ?? []);
  return {
    onRdma: totals.reduce((sum, { transports }) => sum + (transports.rdma?.connections ?? 0), 0),
    reasons: totals.flatMap(({ reasons }) => Object.keys(reasons)),
  };
}

async function benchmarkRedis(a, b, port, options) {
  const server = a.spawn(['redis-server', '--port', port, '--save', '', '--protected-mode', 'no'], options);
  await server.printed(/Ready to accept connections/);
  const where = ['-h', a.address, '-p', port];
  await b.run(['redis-benchmark', ...where, '-q', '-c', 3, '-n', 4000, 'incr', 'count'], underLibrary);
  expect(await b.run(['redis-cli', ...where, 'get', 'count'], underLibrary)).toBe('4000\n');
}

test('redis-benchmark reaches Redis on RDMA', async ({ a, b, port }) => {
  await benchmarkRedis(a, b, port, underLibrary);
  expect(await totalsOn(a)).toMatchObject({ onRdma: 3 });
});

test("a server that can't use verbs stays on TCP, with the reason", async ({ a, b, port }) => {
  const withoutLocking = ['setpriv', '--bounding-set=-ipc_lock', 'prlimit', '--memlock=0'];
  await benchmarkRedis(a, b, port, { ...underLibrary, under: withoutLocking });
  expect(await totalsOn(a)).toEqual({ onRdma: 0, reasons: expect.arrayContaining(['SDP_LOCKED_MEMORY']) });
});

test("curl reaches nginx's workers on RDMA, although they have changed their user", async ({
  a,
  b,
  port,
  shared,
}) => {
  const bytes = pattern(MiB);
  writeFileSync(`${shared}/page`, bytes);
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path /tmp/${kind};`,
  );
  writeFileSync(
    `${shared}/nginx.conf`,
    `daemon off; user www-data; worker_processes 2; pid /tmp/nginx.pid; events {}
    http { access_log off; sendfile on; ${temporary.join(' ')} server { listen ${port}; root /tmp/site; } }`,
  );
  await a.run(`mkdir -p /tmp/site && cp ${shared}/page /tmp/site && chmod -R a+rX /tmp/site`);
  const nginx = a.spawn(['nginx', '-c', `${shared}/nginx.conf`, '-e', 'stderr'], underLibrary);
  await eventually(() => a.run(`ss -Htln sport = :${port}`)).not.toBe('');
  const fetch = `curl -fsS --noproxy '*' 'http://${a.address}:${port}/page?[1-24]' | cksum`;
  const expected = await a.run('for i in $(seq 24); do cat /tmp/site/page; done | cksum');
  expect(await b.run(fetch, underLibrary)).toBe(expected);
  expect(await totalsOn(a)).toMatchObject({ onRdma: 1 });
  expect(nginx.stderr).toBe('');
});
