// Debian's PostgreSQL, as its own user. It accepts in one process and serves in another.
import { existsSync, readdirSync } from 'node:fs';
import { beforeEach, expect, test } from 'vitest';
import { local, until } from '../support/index.mjs';
import {
  asUser,
  folder,
  freePort,
  needsRootAnd,
  nodeUnderBoth,
  transportsOf,
  underLibrary,
} from './support.mjs';

const VERSIONS = '/usr/lib/postgresql';
const bin = (name) => `${VERSIONS}/${existsSync(VERSIONS) && readdirSync(VERSIONS).at(-1)}/bin/${name}`;
const TRUSTS_POSTGRES = { SDP_ALLOW_USERS: 'postgres' };
const data = `${folder}/data`;
const asPostgres = { under: asUser('postgres'), cwd: folder };
let port;

beforeEach(async (context) => {
  needsRootAnd(context, bin('postgres'));
  if (!existsSync(data))
    await local.run([bin('initdb'), '-A', 'trust', '--no-sync', '--no-locale', data], asPostgres);
  port = await freePort();
  const server = local.spawn([bin('postgres'), '-D', data, '-h', '127.0.0.1', '-p', port, '-k', '', '-F'], {
    ...asPostgres,
    ...underLibrary({ SDP_ALLOW_USERS: 'root' }),
  });
  // Killed outright, it would leave its shared memory behind.
  context.onTestFinished(async () => {
    server.kill('SIGINT');
    expect(await server.exit()).toMatchObject({
      status: 0,
      stderr: expect.not.stringMatching(/signal|sdp-net/),
    });
  });
  await server.printed(/ready to accept connections/);
}, 90_000);

const where = () => ['-h', '127.0.0.1', '-p', port, '-U', 'postgres', 'postgres'];

test('pg joins, and has a query cancelled', async () => {
  async function client({ require }, port) {
    const { Client } = require('pg');
    const options = { host: '127.0.0.1', port, user: 'postgres' };
    const db = new Client(options);
    await db.connect();
    for (let i = 0; i < 5000 && db.connection.stream.transport !== 'shm'; i++) await db.query('select 1');
    const blob = require('./test/support/data.cjs').pattern(5e6);
    const echoed = await db.query('select $1::bytea as blob', [blob]);

    const sleeping = db.query('select pg_sleep(60)').catch((error) => error.code);
    const request = Buffer.alloc(16);
    [16, 80_877_102, db.processID, db.secretKey].forEach((word, i) => void request.writeInt32BE(word, 4 * i));
    // One that comes ahead of the query does nothing.
    let cancelled;
    while (!cancelled) {
      // The server signals twice, and has done so once it closes. Otherwise the next query could be cancelled too.
      await require('node:net').connect(options).end(request).toArray();
      cancelled = await Promise.race([sleeping, require('node:timers/promises').setTimeout(300)]);
    }

    const { rows } = await db.query('select generate_series(1, 20000) as n');
    const { transport } = db.connection.stream;
    await db.end();
    return [transport, echoed.rows[0].blob.equals(blob), cancelled, rows.reduce((sum, { n }) => sum + n, 0)];
  }
  expect(await nodeUnderBoth(client, [port], TRUSTS_POSTGRES).result()).toEqual([
    'shm',
    true,
    '57014',
    200_010_000,
  ]);
});

test('psql copies 50 MB in and out again', async () => {
  const [sent, returned] = [`${folder}/sent`, `${folder}/returned`];
  await local.run(`seq -f '%099g' 500000 > ${sent}`);
  const psql = local.spawn([bin('psql'), '-X', ...where()], underLibrary(TRUSTS_POSTGRES));
  psql.write(
    `create table lines (line text);\n\\copy lines from ${sent}\n\\copy (table lines order by ctid) to ${returned}\n`,
  );
  await psql.printed(/COPY 500000\nCOPY 500000/);
  expect(await transportsOf(psql.pid)).toEqual(['shm']);
  psql.end();
  await psql.result();
  await local.run(['cmp', sent, returned]);
});

test('pgbench joins from several threads, and its accounts balance', async () => {
  const options = underLibrary(TRUSTS_POSTGRES);
  await local.run([bin('pgbench'), '-i', ...where()], options);
  const pgbench = local.spawn([bin('pgbench'), '-c', 4, '-j', 2, '-T', 5, ...where()], options);
  await until(async () => String(await transportsOf(pgbench.pid)) === 'shm,shm,shm,shm');
  expect(await pgbench.result()).toMatch(/failed transactions: 0 /);
  const balance = 'select (select sum(abalance) from pgbench_accounts) = sum(delta) from pgbench_history';
  expect(await local.run([bin('psql'), '-XAtc', balance, ...where()])).toBe('t\n');
});
