// The time that loading sdp-net adds to a process, against the same way of loading nothing or node:net.
import { execFileSync } from 'node:child_process';
import { alternate, figuresOf, spread } from './measure.mjs';

const STARTS_A_ROUND = 8;
const AS_MODULE = '--input-type=module';

// Node's arguments. Ours go on to run `code`.
const ROWS = [
  {
    name: '--require sdp-net/register',
    ours: (code) => ['--require', 'sdp-net/register', '-e', code],
    peer: ['-e', '0'],
  },
  {
    name: 'the same, in a program that loads node:http',
    ours: (code) => ['--require', 'sdp-net/register', '-e', `require('node:http'); ${code}`],
    peer: ['-e', "require('node:http')"],
  },
  {
    name: '--import sdp-net/register',
    ours: (code) => ['--import', 'sdp-net/register', '-e', code],
    peer: ['--import', './empty.cjs', '-e', '0'],
  },
  {
    name: "require('sdp-net')",
    ours: (code) => ['-e', `const net = require('sdp-net'); ${code}`],
    peer: ['-e', "require('node:net')"],
  },
  {
    name: "import 'sdp-net'",
    ours: (code) => [AS_MODULE, '-e', `import net from 'sdp-net'; ${code}`],
    peer: [AS_MODULE, '-e', "import 'node:net'"],
  },
];

const PRINT_TRANSPORTS = `net.createServer().listen(0, '127.0.0.1', function () {
  console.log(this.transports);
  this.close();
})`;

const node = (args) => execFileSync(process.execPath, args, { cwd: import.meta.dirname, encoding: 'utf8' });

function time(args) {
  const start = performance.now();
  node(args);
  return { ms: performance.now() - start };
}

export async function* measureStartUp({ rounds, wanted }) {
  for (const { name, ours, peer } of ROWS.filter(wanted)) {
    if (!node(ours(PRINT_TRANSPORTS)).includes('shm')) throw new Error(`${name} does not listen on shm`);
    const contenders = { ours: () => time(ours('0')), peer: () => time(peer) };
    const runs = await alternate(contenders, STARTS_A_ROUND * rounds, 1);
    const added = spread(runs.ours.map(({ ms }, i) => ms - runs.peer[i].ms));
    yield { name, added, figures: figuresOf(runs) };
  }
}
