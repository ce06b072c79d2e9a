// The sweep over message sizes, as two SVG plots.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, View } from 'vega';
import { compile } from 'vega-lite';
import { sizeName } from './rows.mjs';

const SERIES = {
  'sdp-net, onread': '#08519c',
  'sdp-net': '#3fa0e0',
  'Unix, onread': '#4d4d4d',
  Unix: '#a6a6a6',
  'TCP, onread': '#b3420a',
  TCP: '#f59b56',
};

async function plot(rows, title, axis, scale) {
  const values = rows.flatMap(({ job, contenders }) =>
    Object.entries(contenders).map(([name, { median }]) => ({
      size: sizeName(job.size),
      series: job.onread ? `${name}, onread` : name,
      median,
    })),
  );
  const domain = Object.keys(SERIES).filter((series) => values.some((value) => value.series === series));
  const { spec } = compile({
    title,
    width: 520,
    height: 240,
    data: { values },
    mark: { type: 'line', point: true },
    encoding: {
      x: { field: 'size', type: 'ordinal', sort: null, title: 'bytes in one write', axis: { labelAngle: 0 } },
      y: { field: 'median', type: 'quantitative', title: axis, scale: { type: scale } },
      color: {
        field: 'series',
        title: null,
        scale: { domain, range: domain.map((series) => SERIES[series]) },
      },
    },
  });
  return new View(parse(spec), { renderer: 'none' }).toSVG();
}

export async function writePlots(sweep, directory) {
  for (const [metric, ...look] of [
    ['throughput', 'Throughput between two processes (higher is better)', 'MB/s', 'linear'],
    ['latency', 'Round trip between two processes (lower is better)', 'µs, median', 'log'],
  ]) {
    const rows = sweep.filter((row) => row.metric === metric);
    writeFileSync(join(directory, `${metric}.svg`), await plot(rows, ...look));
  }
}
