// The time that loading sdp-net adds to a process, against the same way of loading nothing or node:net.
import { execFileSync } from 'node:child_process';
import { findLibrary } from '../dist/cli/library.js';
import { alternate, figuresOf, spread } from './measure.mjs';

const STARTS_A_ROUND = 8;
const AS_MODULE = '--input-type=module';

// Node's arguments. Ours go on to run `code`.
const ROWS = [
  {
    name: 'Start of Node with the preload',
    ours: (code) => ['--require', 'sdp-net/register', '-e', code],
    peer: ['-e', '0'],
  },
  {
    name: 'Start of Node with the preload and node:http',
    ours: (code) => ['--require', 'sdp-net/register', '-e', `require('node:http'); ${code}`],
    peer: ['-e', "require('node:http')"],
  },
  {
    name: 'Start of Node with the import',
    ours: (code) => [AS_MODULE, '-e', `import net from 'sdp-net'; ${code}`],
    peer: [AS_MODULE, '-e', "import 'node:net'"],
  },
];

const PRINT_TRANSPORTS = `net.createServer().listen(0, '127.0.0.1', function () {
  console.log(this.transports);
  this.close();
})`;

const node = (args) => execFileSync(process.execPath, args, { cwd: import.meta.dirname, encoding: 'utf8' });

function time(run) {
  const start = performance.now();
  run();
  return { speed: performance.now() - start };
}

async function measure(name, ours, peer, rounds) {
  const runs = await alternate(
    { ours: () => time(ours), peer: () => time(peer) },
    STARTS_A_ROUND * rounds,
    1,
  );
  const added = spread(runs.ours.map(({ speed }, i) => speed - runs.peer[i].speed));
  return { name, unit: 'ms', isCost: true, added, figures: figuresOf(runs) };
}

export async function* measureStartUp({ rounds, wanted }) {
  for (const { name, ours, peer } of ROWS.filter(wanted)) {
    if (!node(ours(PRINT_TRANSPORTS)).includes('shm')) throw new Error(`${name} does not listen on shm`);
    yield measure(
      name,
      () => node(ours('0')),
      () => node(peer),
      rounds,
    );
  }
  const name = 'Start of a C program with the library';
  const withLibrary = (LD_PRELOAD) => () => execFileSync('/bin/true', { env: { LD_PRELOAD } });
  if (wanted({ name })) yield measure(name, withLibrary(findLibrary()), withLibrary(''), 4 * rounds);
}
