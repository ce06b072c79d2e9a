import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { bothEndsWrite, churn, longStream, manyAtOnce } from '../support/scenarios/volume.mjs';

const shm = { transport: 'shm', a: local, b: local };
const MiB = 2 ** 20;
const GiB = 2 ** 30;

test('both ends write 100 grown windows at once', () => bothEndsWrite(shm, 100 * MiB));
test('more than 4 GiB cross one connection', () => longStream(shm, 4 * GiB + 5 * MiB + 1, MiB));
test('one write holds 1 GiB', () => longStream(shm, GiB, GiB));

test('10,000 connections at once cost about ten times what 1,000 do', async () => {
  const few = await manyAtOnce(shm, 1000);
  const many = await manyAtOnce(shm, 10_000);
  expect(many.cpu / few.cpu).toBeLessThan(12);
  expect(many.bytes / few.bytes).toBeLessThan(12);
});

test('100,000 connections, a third of them aborted, leave nothing behind', () => churn(shm, 100_000, 50));
