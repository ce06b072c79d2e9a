// Runs contenders in turn, round after round, so that a drift in the machine's speed touches all of them alike.

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const spread = (values) => ({
  median: median(values),
  min: Math.min(...values),
  max: Math.max(...values),
});

/** `contenders` maps names to functions that make one run. Resolves to the counted runs of each. */
export async function alternate(contenders, rounds, warmUps) {
  const names = Object.keys(contenders);
  const runs = Object.fromEntries(names.map((name) => [name, []]));
  // The rounds before 1 only warm the compiler up.
  for (let round = 1 - warmUps; round <= rounds; round++) {
    for (const name of round % 2 ? names : names.toReversed()) {
      const run = await contenders[name]();
      if (round > 0) runs[name].push(run);
    }
  }
  return runs;
}

/** For runs of `ours` and of `peer` that each give several figures: both values of each, and ours over the peer's. */
export function figuresOf({ ours, peer }) {
  const summarize = (key) => ({
    ours: spread(ours.map((run) => run[key])),
    peer: spread(peer.map((run) => run[key])),
    ratio: spread(ours.map((run, i) => run[key] / peer[i][key])),
  });
  return Object.fromEntries(Object.keys(ours[0]).map((key) => [key, summarize(key)]));
}

/** Compares by one metric. The first contender is ours, and each other gets a ratio that is above 1 if ours wins. */
export async function compare(contenders, metric, rounds, warmUps = 1) {
  const names = Object.keys(contenders);
  const runs = await alternate(contenders, rounds, warmUps);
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
