// The servers and clients of a backend, as Debian builds them. Each takes a Deployment, and a server gives its place.
import { readdirSync, writeFileSync } from 'node:fs';

const HOST = '127.0.0.1';
const VALUE = 'v'.repeat(1000);

function numberAfter(pattern, text) {
  const found = pattern.exec(text);
  if (!found) throw new Error(`No figure in:\n${text}`);
  return Number(found[1]);
}

export async function redis(deployment, options) {
  const place = deployment.newPlace('redis');
  const unix = place.path ? ['--unixsocket', place.path] : [];
  await deployment.serve(
    place,
    ['redis-server', '--bind', HOST, '--port', place.port, '--save', '', ...unix],
    options,
  );
  await deployment.runPlain(['redis-cli', '-p', place.port, 'set', 'value', VALUE]);
  return place;
}

export async function redisBenchmark(deployment, { port, path }, clients, seconds) {
  // It can only be given a count, so the last run's rate chooses that.
  const count = Math.ceil(seconds * (deployment.lastRate ?? 20_000));
  const where = path ? ['-s', path] : ['-p', port];
  const output = await deployment.run([
    'redis-benchmark',
    ...where,
    '-c',
    clients,
    '-n',
    count,
    '--csv',
    'get',
    'value',
  ]);
  deployment.lastRate = numberAfter(/"get value","([\d.]+)"/, output);
  return { count, seconds: count / deployment.lastRate };
}

const postgresProgram = (name) =>
  `/usr/lib/postgresql/${readdirSync('/usr/lib/postgresql').sort().at(-1)}/bin/${name}`;
// PostgreSQL refuses to run as root.
const AS_POSTGRES =
  process.getuid() === 0 ? ['setpriv', '--reuid=postgres', '--regid=postgres', '--clear-groups'] : [];
const postgresArguments = ({ host, port }) => ['-h', host, '-p', port, '-U', 'postgres', 'postgres'];

export async function postgres(deployment) {
  const { port, path } = deployment.newPlace('postgres');
  const [data, host] = [`${deployment.folder}/data`, path ? deployment.folder : HOST];
  await deployment.runPlain([
    ...AS_POSTGRES,
    postgresProgram('initdb'),
    '-N',
    '-A',
    'trust',
    '-U',
    'postgres',
    data,
  ]);
  const settings = [
    '-D',
    data,
    '-h',
    HOST,
    '-p',
    port,
    '-k',
    deployment.folder,
    '-c',
    'log_min_messages=panic',
  ];
  const command = [...AS_POSTGRES, postgresProgram('postgres'), ...settings];
  await deployment.serve({ port }, command, {
    probe: [postgresProgram('pg_isready'), '-h', HOST, '-p', port],
  });
  await deployment.runPlain([postgresProgram('pgbench'), '-i', ...postgresArguments({ host, port })]);
  return { host, port };
}

export async function pgbench(deployment, place, clients, seconds) {
  const load = ['-S', '-n', '-M', 'prepared', '-c', clients, '-T', Math.ceil(seconds)];
  const output = await deployment.run([postgresProgram('pgbench'), ...load, ...postgresArguments(place)]);
  const count = numberAfter(/actually processed: (\d+)/, output);
  return { count, seconds: count / numberAfter(/tps = ([\d.]+)/, output) };
}

/** It serves a file, or passes each request on to `upstream`. Its clients can only use TCP's addresses. */
export async function nginx(deployment, upstream, { keepAlive = true } = {}) {
  const { port } = deployment.newPlace('nginx');
  const { folder } = deployment;
  writeFileSync(`${folder}/value`, VALUE);
  const target = upstream && (upstream.path ? `unix:${upstream.path}` : `${HOST}:${upstream.port}`);
  const location = upstream
    ? 'proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";'
    : `root ${folder};`;
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${kind};`,
  );
  writeFileSync(
    `${folder}/nginx.conf`,
    `daemon off; pid nginx.pid; events {}
    http { access_log off; sendfile on; open_file_cache max=8; keepalive_requests 1000000; ${temporary.join(' ')}
      ${target ? `upstream api { server ${target}; ${keepAlive ? 'keepalive 64; keepalive_requests 1000000;' : ''} }` : ''}
      server { listen ${HOST}:${port}; location / { ${location} } } }`,
  );
  await deployment.serve({ port }, ['/usr/sbin/nginx', '-p', folder, '-c', 'nginx.conf', '-e', 'stderr']);
  return { port };
}

/** A `plain` one stands for visitors from elsewhere: it lacks sdp-net, and is outside any limit. */
export async function wrk(deployment, { port }, clients, seconds, { plain } = {}) {
  const command = [
    'wrk',
    '--latency',
    '-t1',
    `-c${clients}`,
    `-d${Math.ceil(seconds)}s`,
    `http://${HOST}:${port}/value`,
  ];
  const output = await (plain ? deployment.runPlain(command) : deployment.run(command));
  if (/Socket errors|Non-2xx/.test(output)) throw new Error(output);
  const count = numberAfter(/(\d+) requests in/, output);
  const p99 =
    numberAfter(/ 99% +([\d.]+)/, output) * { us: 1, ms: 1e3, s: 1e6 }[/ 99% +[\d.]+(\w+)/.exec(output)[1]];
  return { count, seconds: count / numberAfter(/Requests\/sec: +([\d.]+)/, output), p99 };
}

/** It answers from memory, or from Redis and PostgreSQL if `stores` has their places. */
export async function nodeServer(deployment, stores, options) {
  const place = deployment.newPlace('node');
  await deployment.startNode(options).call('serve', place, stores);
  return place;
}

export async function nodeClient(deployment, kind, place, lanes) {
  const client = deployment.startNode();
  await client.call('connect', kind, place, lanes);
  return (seconds, pause) => client.call('load', lanes, seconds, pause);
}
