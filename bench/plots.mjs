// What a backend gains, as an SVG plot.
import { parse, View } from 'vega';
import { compile } from 'vega-lite';

export function plotOf(rows) {
  const values = rows.flatMap(({ name, figures, rival }) => [
    { name, series: 'sdp-net', ratio: figures.speed.ratio.median },
    ...(rival ? [{ name, series: rival.name, ratio: rival.ratio.median }] : []),
  ]);
  const { spec } = compile({
    title: 'Requests a second, as a multiple of TCP',
    width: 460,
    height: { step: 20 },
    data: { values },
    mark: { type: 'point', filled: true, size: 70, opacity: 1 },
    encoding: {
      y: { field: 'name', type: 'ordinal', sort: null, title: null, axis: { grid: true } },
      x: {
        field: 'ratio',
        type: 'quantitative',
        title: null,
        scale: { type: 'log', nice: false, padding: 12 },
        axis: { values: [1, 1.5, 2, 3, 5, 10, 20], labelExpr: "datum.value + '×'" },
      },
      color: { field: 'series', title: null, sort: null, scale: { range: ['#08519c', '#a6a6a6'] } },
    },
  });
  return new View(parse(spec), { renderer: 'none' }).toSVG();
}
