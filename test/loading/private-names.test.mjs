// Other files reach Node's private names only through the types and constants of node-internals.ts, so that the
// type checker finds each use of one that has changed.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { project } from '../support/index.mjs';

const HOME = 'platform/node-internals.ts';
const HOME_FOR_PRELOAD = 'platform/node-modules.ts';
const codeOf = (file) =>
  readFileSync(`${project}/lib/${file}`, 'utf8').replace(/\/\*[\s\S]*?\*\/|\/\/ .*/g, '');
// `_destroy` and `_write` are the documented ones of streams.
const declared = new Set(['_destroy', '_write', ...codeOf(HOME).match(/\b_[a-z]\w+/g)]);

const undeclared = (code) => (code.match(/\b_[a-z]\w+/g) ?? []).filter((name) => !declared.has(name));
/** Declaring a private member, opening a binding, or finding a symbol by its description. */
const detours = (code) =>
  code.match(/\b_[a-z]\w+\??: |\bbinding\(|'binding'|getOwnPropertySymbols|\bas any\b/g) ?? [];

test("no other file has a private name of Node's that node-internals.ts lacks, or a way round it", () => {
  const files = readdirSync(`${project}/lib`, { recursive: true }).filter(
    (file) => /\.m?ts$/.test(file) && file !== HOME && file !== HOME_FOR_PRELOAD,
  );
  expect(files).toContain('net/join.ts');
  const found = files.flatMap((file) =>
    [...undeclared(codeOf(file)), ...detours(codeOf(file))].map((text) => `${file}: ${text}`),
  );
  expect(found).toEqual([]);
});

test('each of those would be noticed', () => {
  expect(undeclared('socket._handle._secret')).toEqual(['_secret']);
  expect(detours("(socket as { _handle?: object }); process.binding('uv')")).toHaveLength(2);
});
