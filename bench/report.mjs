// Results as Markdown tables.
import { markdownTable } from 'markdown-table';

const figure = (value) => value?.toLocaleString('en-US', { maximumSignificantDigits: 3 }) ?? '';
const ranged = (of, unit = '') =>
  of ? `${figure(of.median)}${unit} (${figure(of.min)}–${figure(of.max)})` : '';
const table = (head, rows) => `${markdownTable([head, ...rows], { alignDelimiters: false })}\n`;

const verdict = (target, peer) =>
  target ? `${figure(target)}×${peer.ratio.median >= target ? '' : ', **missed**'}` : '';

export function progressLine({ name, unit, contenders }) {
  const describe = ([who, { median, ratio }]) =>
    `${who} ${figure(median)} ${unit}${ratio ? ` [${ranged(ratio, '×')}]` : ''}`;
  return `${name.padEnd(42)}${Object.entries(contenders).map(describe).join(', ')}`;
}

function netTables(rows) {
  const speed = rows.map((row) => {
    const { 'sdp-net': ours, TCP, Unix } = row.contenders;
    const values = [ranged(ours, ` ${row.unit}`), figure(TCP.median), figure(Unix?.median)];
    return [
      row.name,
      ...values,
      ranged(TCP.ratio, '×'),
      verdict(row.target, TCP),
      Unix ? `${figure(Unix.ratio.median)}×` : '',
    ];
  });
  const cost = rows.map(({ name, contenders: { 'sdp-net': ours, TCP } }) => [
    name,
    ...[ours.p99, TCP.p99, ours.cpuNanosecondsPerByte, TCP.cpuNanosecondsPerByte].map(figure),
  ]);
  return [
    table(['', 'sdp-net', 'TCP', 'Unix', 'Against TCP', 'Target', 'Against Unix'], speed),
    table(['', 'p99 µs', "TCP's", 'CPU ns a byte', "TCP's"], cost),
  ];
}

function rdmaTables(rows) {
  const speed = rows.flatMap(({ name, unit, targets, contenders: { 'sdp-net': ours, ...peers } }) =>
    Object.entries(peers).map(([peerName, peer], index) => [
      ...(index === 0 ? [name, ranged(ours, ` ${unit}`)] : ['', '']),
      ...[peerName, ranged(peer), ranged(peer.ratio, '×'), verdict(targets[peerName], peer)],
    ]),
  );
  const counted = rows.filter((row) => row.contenders['node:net']).map((row) => [row.name, row.counts]);
  const counts = Object.keys(rows[0].counts).map((name) => [
    name,
    ...counted.map(([, each]) => figure(each[name])),
  ]);
  return [
    table(['Soft-RoCE', 'sdp-net', 'Peer', "Peer's", 'Ratio', 'Target'], speed),
    table(['For each Data message', ...counted.map(([name]) => name)], counts),
  ];
}

export function tables({ machine, rounds, milliseconds, net, rdma, core }) {
  return [
    `${machine}. Medians of ${rounds} runs of ${milliseconds} ms, with the least and the most in brackets.\n`,
    ...(net?.length ? netTables(net) : []),
    ...(rdma?.length ? rdmaTables(rdma) : []),
    ...(core ?? []).map(
      ({ name, unit, contenders }) => `${name}: ${ranged(contenders['sdp-net'], ` ${unit}`)}.\n`,
    ),
  ].join('\n');
}
