import { expect, test } from 'vitest';
import { TokenTable } from '../../dist/platform/token-table.js';
import { seeded } from '../support/index.mjs';

test('a TokenTable does as a Map does, while it grows and its places are used again', () => {
  const [table, map, gone, random] = [new TokenTable(), new Map(), [], seeded(1)];
  for (let step = 0; step < 5000; step++) {
    const token = table.newToken();
    for (const each of [table, map]) each.set(token, { step });
    const chosen = random.pick([...map.keys()]);
    if (random(10) === 0) continue;
    gone.push(chosen);
    expect([table.delete(chosen), map.delete(chosen)]).toEqual([true, true]);
  }
  expect(table.values()).toEqual([...map.values()]);
  expect(gone.filter((token) => table.get(token) || table.delete(token))).toEqual([]);
});
