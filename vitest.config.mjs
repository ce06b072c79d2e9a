import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

const rdma = {
  name: 'rdma',
  include: ['test/rdma/**/*.test.mjs'],
  globalSetup: 'test/support/guests/global-setup.mjs',
  // Every file uses the same two hosts.
  fileParallelism: false,
  testTimeout: 120_000,
  hookTimeout: 60_000,
  sequence: { groupOrder: 2 },
};

const building = { hookTimeout: 600_000, sequence: { groupOrder: 3 } };

// These start many processes, or need other programs or a build of the last release.
const PROGRAMS = [
  'test/{cli,libraries}/*.test.mjs',
  'test/shm/released.test.mjs',
  'test/preload/cases.test.mjs',
];
const onThisHost = { testTimeout: 30_000, hookTimeout: 30_000, sequence: { groupOrder: 0 } };

const projects = [
  {
    test: {
      ...onThisHost,
      name: 'local',
      include: ['test/{docs,loading,net,preload,rules,shm,support,types}/**/*.test.mjs'],
      exclude: PROGRAMS,
      globalSetup: 'test/support/suites-left.mjs',
    },
  },
  { test: { ...onThisHost, name: 'programs', include: PROGRAMS } },
  {
    test: {
      name: 'library',
      include: ['test/library/*.test.mjs'],
      testTimeout: 60_000,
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
  { test: { ...building, name: 'native', include: ['test/native/*.test.mjs'], testTimeout: 900_000 } },
  // It only waits, so it goes beside the compiler.
  { test: { ...building, name: 'silence', include: ['test/silence/*.test.mjs'], testTimeout: 180_000 } },
  // It compiles the addon several times over.
  { test: { ...building, name: 'install', include: ['test/install/**/*.test.mjs'], testTimeout: 600_000 } },
  { test: rdma },
];

const slow = { ...rdma, name: 'slow', include: ['test/rdma/slow*.mjs'], testTimeout: 1_800_000 };
const slowLocal = {
  name: 'slow-local',
  include: ['test/slow/*.mjs'],
  fileParallelism: false,
  testTimeout: 900_000,
};
const release = { ...building, name: 'release', include: ['test/release/*.test.mjs'], testTimeout: 600_000 };
export const SUITES = projects.map(({ test }) => test.name);
const modes = {
  slow: [{ test: slow }, { test: slowLocal }],
  release: [{ test: release }],
};

export default defineConfig(({ mode }) => ({
  // The default leaves a core to vitest itself, but the tests spend much of their time waiting.
  test: { maxWorkers: availableParallelism(), projects: modes[mode] ?? projects },
}));
