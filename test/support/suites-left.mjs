// `npm test` runs only the quick suite, and ends by naming the others.
import { SUITES } from '../../vitest.config.mjs';

export default function setup({ vitest }) {
  const left = SUITES.filter((suite) => !vitest.projects.some(({ name }) => name === suite));
  if (left.length === 0 || process.env.npm_lifecycle_event !== 'test') return;
  return () =>
    console.log(
      `These suites are left to .ci/run: ${left.join(', ')}.\nTo add one: npm test -- --project ${left[0]}`,
    );
}
