// Runs contenders in turn, round after round, so that a drift in the machine's speed touches all of them alike.

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const spread = (values) => ({ median: median(values), min: Math.min(...values), max: Math.max(...values) });

/** `contenders` maps names to functions that make one run. The first is ours, and each other gets a ratio. */
export async function compare(contenders, metric, rounds, warmUps = 1) {
  const names = Object.keys(contenders);
  const runs = Object.fromEntries(names.map((name) => [name, []]));
  // The rounds before 1 only warm the compiler up.
  for (let round = 1 - warmUps; round <= rounds; round++) {
    for (const name of round % 2 ? names : names.toReversed()) {
      const run = await contenders[name]();
      if (round > 0) runs[name].push(run);
    }
  }
  const ours = runs[names[0]].map(metric.of);
  const summarize = (name) => {
    const values = runs[name].map(metric.of);
    const typical = (of) => median(runs[name].map(of)) || undefined;
    const ratios = values.map((value, i) => (metric.lowerWins ? value / ours[i] : ours[i] / value));
    return {
      ...spread(values),
      p99: typical((run) => run.p99),
      cpuNanosecondsPerByte: typical((run) => (1000 * run.cpuMicroseconds) / run.bytes),
      ratio: name === names[0] ? undefined : spread(ratios),
    };
  };
  return {
    unit: metric.unit,
    contenders: Object.fromEntries(names.map((name) => [name, summarize(name)])),
    lastRun: runs[names[0]].at(-1),
  };
}
