// Whether two sets of timings differ, by Welch's t-test.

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

// Student's t at 97.5%, from one degree of freedom. The formula is within 0.5% beyond these.
const T = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262];
const studentT = (freedom: number): number => T[freedom - 1] ?? 1.96 + 2.6 / freedom;

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

function sampleOf(values: number[]): Sample {
  const mean = sum(values) / values.length;
  const variance = sum(values.map((value) => (value - mean) ** 2)) / (values.length - 1);
  return { values, mean, deviation: Math.sqrt(variance) };
}

/** Each side has as many values, at least two. No difference within `resolution` counts, however steady they are. */
export function compare(withoutValues: number[], withValues: number[], resolution: number): Comparison {
  const samples = { without: sampleOf(withoutValues), with: sampleOf(withValues) };
  const count = withValues.length;
  const variances = Object.values(samples).map(({ deviation }) => deviation ** 2 / count);
  const freedom = ((count - 1) * sum(variances) ** 2) / sum(variances.map((variance) => variance ** 2));
  const interval = studentT(Math.max(count - 1, Math.floor(freedom + 1e-9) || 0)) * Math.sqrt(sum(variances));
  const margin = Math.max(resolution, interval);
  const difference = samples.with.mean - samples.without.mean;
  const verdict = Math.abs(difference) <= margin ? 'noise' : difference < 0 ? 'less' : 'more';
  return { ...samples, difference, margin, verdict };
}
