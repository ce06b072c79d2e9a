// Whether two sets of timings differ, by Welch's t-test.

// The package has no types.
const { studentt }: { studentt: { inv(probability: number, freedom: number): number } } = require('jstat');

export interface Sample {
  values: number[];
  mean: number;
  /** The standard deviation. */
  deviation: number;
}

export interface Comparison {
  without: Sample;
  with: Sample;
  /** Of the means: with, less without. */
  difference: number;
  /** Half the width of the difference's 95% confidence interval. */
  margin: number;
  verdict: 'less' | 'more' | 'noise';
}

function sampleOf(values: number[]): Sample {
  const mean = values.reduce((sum, value) => sum + value) / values.length;
  const deviation = Math.hypot(...values.map((value) => value - mean)) / Math.sqrt(values.length - 1);
  return { values, mean, deviation };
}

/** Each side has as many values, at least two. No difference within `resolution` counts, however steady they are. */
export function compare(withoutValues: number[], withValues: number[], resolution: number): Comparison {
  const samples = { without: sampleOf(withoutValues), with: sampleOf(withValues) };
  const count = withValues.length;
  const [a, b] = [samples.without.deviation ** 2 / count, samples.with.deviation ** 2 / count];
  const freedom = ((count - 1) * (a + b) ** 2) / (a ** 2 + b ** 2);
  const interval = a + b > 0 ? studentt.inv(0.975, freedom) * Math.sqrt(a + b) : 0;
  const margin = Math.max(resolution, interval);
  const difference = samples.with.mean - samples.without.mean;
  const verdict = Math.abs(difference) <= margin ? 'noise' : difference < 0 ? 'less' : 'more';
  return { ...samples, difference, margin, verdict };
}
