// The manual against the code.
import { existsSync } from 'node:fs';
import nodeNet from 'node:net';
import path from 'node:path';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import { checkOption, defaultOf } from '../../dist/config/table.js';
import { OPTIONS, REASONS } from '../../dist/platform/tables.js';
import { pair, project } from '../support/index.mjs';
import { pages, prose, read } from './pages.mjs';

const api = ['docs/api.md', 'docs/rdma.md', 'docs/internals/counters.md'].map(read).join('');
const UNITS = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, ms: 1, day: 86_400_000 };

function quantity(text) {
  const [, power] = /^2\^(\d+)-1$/.exec(text) ?? [];
  const [number, unit] = text.split(' ');
  return power ? 2 ** power - 1 : Number(number) * (unit ? UNITS[unit] : 1);
}

test.for(Object.entries(OPTIONS))(
  'the manual has the default, range, scope and variable of %s',
  ([name, spec]) => {
    const row = api.split('\n').find((line) => line.startsWith(`| \`${name}\` |`)) ?? '';
    const [, , initial, range, scope, variable] = row.split(/ *\| */);
    expect([scope, variable]).toEqual([spec.scope, `\`${spec.variable}\``]);
    if (defaultOf(name) === false) return expect(initial).toBe('off');
    if (typeof defaultOf(name) !== 'number')
      return expect(initial).toBe(defaultOf(name)?.join(', ') || 'none');
    expect(quantity(initial)).toBe(defaultOf(name));
    expect(() => checkOption(name, -1)).toThrow(`from ${range.split(' to ').map(quantity).join(' to ')}.`);
  },
);

test('the manual names every export, reported field and channel', async () => {
  const fieldsOf = (object) =>
    Object.entries(object).flatMap(([key, value]) => [
      key,
      ...(value instanceof Object ? fieldsOf(value) : []),
    ]);
  await pair();
  const names = [
    ...Object.keys(net).filter((name) => name !== 'default' && net[name] !== nodeNet[name]),
    ...fieldsOf({ ...net.stats(), fallbacks: 0 }),
    ...fieldsOf(net.connections()[0]),
    ...read('lib/platform/channels.ts').match(/sdp-net:\w+/g),
  ];
  expect(names).toEqual(expect.arrayContaining(['configure', 'spinHits', 'sendCredits']));
  expect(names.filter((name) => !api.includes(`\`${name}\``))).toEqual([]);
});

test('the manual has one row for each reason code', () => {
  const rows = ['docs/troubleshooting.md', 'docs/rdma.md'].flatMap((page) =>
    read(page).match(/(?<=^\| `)SDP_\w+/gm),
  );
  expect(rows.sort()).toEqual(Object.keys(REASONS).sort());
});

/** As GitHub names them. */
const anchorsOf = (page) =>
  (prose(page).match(/(?<=^#+ ).*/gm) ?? []).map((title) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );

test.for(pages)('the links of %s resolve', (page) => {
  const broken = (prose(page).match(/(?<=\]\()(?!\w+:)[^)\s]+|(?<=src(set)?=")(?!\w+:)[^"]+/g) ?? []).filter(
    (link) => {
      const [file, anchor] = link.split('#');
      const target = file ? path.join(path.dirname(page), file) : page;
      if (!existsSync(path.join(project, target))) return true;
      return anchor && target.endsWith('.md') && !anchorsOf(target).includes(anchor);
    },
  );
  expect(broken).toEqual([]);
});
