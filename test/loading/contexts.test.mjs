// A test runner such as jest loads the package afresh for each file, in a context of its own that it then tears down.
import { expect, test } from 'vitest';
import { copyOfPackage, local, project } from '../support/index.mjs';
import { echo, ON_SHM, onTcp, PATIENT } from './support.mjs';

async function runFiles({ require }, root, entry, echoSource) {
  const { readFileSync } = require('node:fs');
  const { dirname, resolve } = require('node:path');
  const vm = require('node:vm');

  function newSandbox() {
    const context = vm.createContext({ Buffer, performance, process: Object.create(process) });
    const modules = new Map();
    let isOver = false;
    function load(file) {
      if (modules.has(file)) return modules.get(file).exports;
      const module = { exports: {}, path: dirname(file) };
      modules.set(file, module);
      const requireHere = (name) => {
        if (isOver) throw new Error(`${name} was required after its context was torn down`);
        return name.startsWith('.') ? load(resolve(module.path, name)) : require(name);
      };
      const names = ['module', 'exports', 'require', '__dirname'];
      vm.compileFunction(readFileSync(file, 'utf8'), names, { parsingContext: context })(
        module,
        module.exports,
        requireHere,
        module.path,
      );
      return module.exports;
    }
    function tearDown() {
      isOver = true;
      context.performance = undefined;
    }
    return { load, tearDown, echo: vm.runInContext(`(${echoSource})`, context) };
  }

  const seen = [];
  for (let file = 0; file < 3; file++) {
    const { load, tearDown, echo } = newSandbox();
    const exports = load(`${root}/dist/${entry}.js`);
    seen.push(await echo(entry === 'index' ? exports : require('node:net')));
    tearDown();
  }
  // The first file's preload still serves, and it has yet to see TLS.
  new (require('node:tls').TLSSocket)().destroy();
  return seen;
}

const run = (root, entry) =>
  local.node(runFiles, { args: [root, entry, String(echo)], env: PATIENT }).result();

test.for(['index', 'register'])('%s.js serves one file after another', async (entry) => {
  expect(await run(project, entry)).toEqual(Array(3).fill(ON_SHM));
});

test('an addon that is missing is noticed there too', async () => {
  expect(await run(copyOfPackage({ addon: false }), 'index')).toEqual(Array(3).fill(onTcp('SDP_NO_ADDON')));
});
