// Results as Markdown tables.
import { markdownTable } from 'markdown-table';

const figure = (value) => value?.toLocaleString('en-US', { maximumSignificantDigits: 3 }) ?? '';
const ranged = (of, unit = '') =>
  of ? `${figure(of.median)}${unit} (${figure(of.min)}–${figure(of.max)})` : '';
const table = (head, rows) =>
  rows.length ? `${markdownTable([head, ...rows], { alignDelimiters: false })}\n` : '';

export function progressLine({ name, unit, contenders, figures }) {
  if (figures) {
    const describe = ([key, { ours, peer, ratio }]) =>
      `${key} ${figure(ours.median)} / ${figure(peer.median)} = ${ranged(ratio, '×')}`;
    return `${name.padEnd(42)} ${Object.entries(figures).map(describe).join(', ')}`;
  }
  const describe = ([who, { median, ratio }]) =>
    `${who} ${figure(median)} ${unit}${ratio ? ` [${ranged(ratio, '×')}]` : ''}`;
  return `${name.padEnd(42)} ${Object.entries(contenders).map(describe).join(', ')}`;
}

/** Our value, the peer's, and the ratio. */
const beside = ({ ours, peer, ratio }, unit = '') => [
  figure(ours.median) + unit,
  figure(peer.median),
  ranged(ratio, '×'),
];
const withRatio = (of) => (of ? `${figure(of.ours.median)} (${figure(of.ratio.median)}×)` : '');

function serviceTables(rows) {
  const speed = rows.map(({ name, figures: { requests, cpu, kernelShare } }) => [
    name,
    ...beside(requests),
    withRatio(cpu),
    `${Math.round(100 * kernelShare.peer.median)}%`,
  ]);
  const delays = rows
    .filter(({ figures }) => figures.p99)
    .map(({ name, figures: { p99, flood } }) => [name, ...beside(p99), withRatio(flood)]);
  return [
    table(['', 'Requests a second', "TCP's", 'Ratio', 'CPU µs a request', "Kernel's share on TCP"], speed),
    table(['', 'p99 µs', "TCP's", 'Ratio', 'Flood MB/s'], delays),
  ];
}

function crowdTables(rows) {
  const busy = rows
    .filter((row) => !row.unit)
    .map(({ name, figures: { speed, fairness, stall, memory } }) => [
      name,
      ...beside(speed),
      ...[fairness.ours.median, fairness.peer.median].map(figure),
      ...[stall, memory].map(withRatio),
    ]);
  const single = rows
    .filter((row) => row.unit)
    .map(({ name, unit, figures: { size } }) => [
      name,
      ...beside(size, ` ${unit}`),
      `${figure(size.ours.median - size.peer.median)} ${unit}`,
    ]);
  return [
    table(['', 'MB/s', "TCP's", 'Ratio', 'Fairness', "TCP's", 'Longest stall, ms', 'Memory, MiB'], busy),
    table(['', 'sdp-net', 'TCP', 'Ratio', 'Difference'], single),
  ];
}

function startUpTable(rows) {
  const cells = rows.map(({ name, added, figures }) => [name, ...beside(figures.ms), figure(added.median)]);
  return table(['Start-up', 'ms', 'Without sdp-net', 'Ratio', 'Added, ms'], cells);
}

function netTables(rows) {
  const speed = rows.map((row) => {
    const { 'sdp-net': ours, TCP, Unix } = row.contenders;
    const values = [ranged(ours, ` ${row.unit}`), figure(TCP.median), figure(Unix?.median)];
    return [row.name, ...values, ranged(TCP.ratio, '×'), Unix ? `${figure(Unix.ratio.median)}×` : ''];
  });
  const cost = rows.map(({ name, contenders: { 'sdp-net': ours, TCP } }) => [
    name,
    ...[ours.p99, TCP.p99, ours.cpuNanosecondsPerByte, TCP.cpuNanosecondsPerByte].map(figure),
  ]);
  return [
    table(['', 'sdp-net', 'TCP', 'Unix', 'Against TCP', 'Against Unix'], speed),
    table(['', 'p99 µs', "TCP's", 'CPU ns a byte', "TCP's"], cost),
  ];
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

export function tables({ machine, rounds, milliseconds, services, crowd, startup, net, rdma, resume, core }) {
  return [
    `${machine}. --rounds ${rounds} --ms ${milliseconds}. Medians, with the least and the most in brackets.\n`,
    ...serviceTables(services ?? []),
    ...crowdTables(crowd ?? []),
    startUpTable(startup ?? []),
    ...(net?.length ? netTables(net) : []),
    ...(rdma?.length ? rdmaTables(rdma) : []),
    resumeTable(resume ?? []),
    ...(core ?? []).map(
      ({ name, unit, contenders }) => `${name}: ${ranged(contenders['sdp-net'], ` ${unit}`)}.\n`,
    ),
  ]
    .filter(Boolean)
    .join('\n');
}
