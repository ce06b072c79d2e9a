// call.cjs SOURCE ARGUMENTS: runs a test's function. Descriptor 3 carries its messages and its result.
const { writeFileSync } = require('node:fs');

const [source, args] = process.argv.slice(2);
const report = (record) => writeFileSync(3, `${JSON.stringify(record)}\n`);
const requireFromProject = require('node:module').createRequire(`${__dirname}/../../../package.json`);

let lines;
const tools = {
  get net() {
    return requireFromProject('sdp-net');
  },
  require: requireFromProject,
  send: (message = null) => report({ message }),
  async receive() {
    lines ??= require('node:readline').createInterface({ input: process.stdin })[Symbol.asyncIterator]();
    // Standard input keeps the process alive only while a message is awaited.
    process.stdin.ref();
    const { value, done } = await lines.next();
    if (done) throw new Error('input ended before the next message');
    process.stdin.unref();
    return JSON.parse(value);
  },
};

// vitest has rewritten any import() in the function's text to the second name.
const compile = new Function('require', '__vite_ssr_dynamic_import__', `return (${source});`);
const call = compile(requireFromProject, (specifier) => import(specifier));

// As with a top-level await that never settles, running out of work first is a failure.
let returned = false;
process.once('beforeExit', () => {
  if (!returned) throw new Error('the event loop emptied before the function returned');
});
(async () => {
  const result = await call(tools, ...JSON.parse(args));
  returned = true;
  report({ result });
})();
