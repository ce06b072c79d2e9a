// Results as Markdown tables.
import { markdownTable } from 'markdown-table';

const figure = (value) => value?.toLocaleString('en-US', { maximumSignificantDigits: 3 }) ?? '';
const ranged = (of, unit = '') =>
  of ? `${figure(of.median)}${unit} (${figure(of.min)}–${figure(of.max)})` : '';
const table = (head, rows) =>
  rows.length ? `${markdownTable([head, ...rows], { alignDelimiters: false })}\n` : '';

const times = (of) => (of ? `${figure(of.ratio.median)}×` : '');

function remarkOn({ rival, added, figures: { fairness, stall, memory } }) {
  if (rival) return `${rival.name} ${times(rival)}`;
  if (added) return `It adds ${figure(added.median)} ms`;
  return fairness
    ? `Fairness ${figure(fairness.ours.median)}, stalls ${times(stall)}, memory ${times(memory)}`
    : '';
}

/** A row's `speed` is in its `unit`. With `isCost`, less is better. */
function cellsOf(row) {
  const { speed, cpu, p99 } = row.figures;
  const withUnit = ({ median }) => `${figure(median)}${row.unit === '/s' ? '' : ' '}${row.unit}`;
  const ratio = row.isCost ? '' : ranged(speed.ratio, '×');
  return [row.name, withUnit(speed.ours), withUnit(speed.peer), ratio, times(cpu), times(p99), remarkOn(row)];
}

export function progressLine(row) {
  if (row.figures) return cellsOf(row).join(' | ');
  const describe = ([who, { median, ratio }]) =>
    `${who} ${figure(median)} ${row.unit}${ratio ? ` [${ranged(ratio, '×')}]` : ''}`;
  return `${row.name.padEnd(42)} ${Object.entries(row.contenders).map(describe).join(', ')}`;
}

function rdmaTables(rows) {
  const speed = rows.flatMap(({ name, unit, contenders: { 'sdp-net': ours, ...peers } }) =>
    Object.entries(peers).map(([peerName, peer], index) => [
      ...(index === 0 ? [name, ranged(ours, ` ${unit}`)] : ['', '']),
      ...[peerName, ranged(peer), ranged(peer.ratio, '×')],
    ]),
  );
  const counted = rows.filter((row) => row.contenders['node:net']).map((row) => [row.name, row.counts]);
  const counts = Object.keys(rows[0].counts).map((name) => [
    name,
    ...counted.map(([, each]) => figure(each[name])),
  ]);
  return [
    table(['Soft-RoCE', 'sdp-net', 'Peer', "Peer's", 'Ratio'], speed),
    table(['For each Data message', ...counted.map(([name]) => name)], counts),
  ];
}

function resumeTable(rows) {
  const cells = rows.map(({ name, from, contenders }) => [name, from, ranged(contenders['sdp-net'])]);
  return table(['Soft-RoCE, 50 streams', 'From', 'The last, ms'], cells);
}

export function tables({ machine, rounds, milliseconds, parts: { rdma, resume, core, ...onHost } }) {
  return [
    `${machine}. --rounds ${rounds} --ms ${milliseconds}. Medians, with the least and the most in brackets.\n`,
    table(['', 'sdp-net', 'TCP', 'Speed', 'CPU', 'p99', 'Also'], Object.values(onHost).flat().map(cellsOf)),
    ...(rdma?.length ? rdmaTables(rdma) : []),
    resumeTable(resume ?? []),
    ...(core ?? []).map(
      ({ name, unit, contenders }) => `${name}: ${ranged(contenders['sdp-net'], ` ${unit}`)}.\n`,
    ),
  ]
    .filter(Boolean)
    .join('\n');
}
