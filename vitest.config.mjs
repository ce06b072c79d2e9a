import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'native',
          include: ['test/native.test.mjs'],
          testTimeout: 900_000,
          sequence: { groupOrder: -1 },
        },
      },
      {
        test: {
          name: 'local',
          include: ['test/**/*.test.mjs'],
          exclude: ['test/native.test.mjs', 'test/rdma/**', 'test/heavy/**', '**/node_modules/**'],
          testTimeout: 30_000,
          hookTimeout: 30_000,
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          name: 'heavy',
          include: ['test/heavy/**/*.test.mjs'],
          fileParallelism: false,
          testTimeout: 120_000,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          name: 'rdma',
          include: ['test/rdma/**/*.test.mjs'],
          globalSetup: 'test/rxe/global-setup.mjs',
          // Every file uses the same two hosts.
          fileParallelism: false,
          testTimeout: 120_000,
          hookTimeout: 60_000,
          sequence: { groupOrder: 2 },
        },
      },
    ],
  },
});
