import { test } from 'vitest';
import { local } from '../support/index.mjs';
import { actAfterSilence } from '../support/scenarios/silence.mjs';

test('after a quiet minute, no last write is lost', () =>
  actAfterSilence({ transport: 'shm', a: local, b: local }));
