// What a bug report needs to say of a host. It has no names or addresses.
import { readFileSync } from 'node:fs';
import { release } from 'node:os';
import { environmentName, type Options } from '../../config/table.js';
import { configure, devices } from '../../net/api.js';
import type { Device } from '../../platform/types.js';
import { byteSize } from '../output.js';
import { lockLimit } from './locked-memory.js';

function readAttribute(device: string, file: string): string {
  try {
    return readFileSync(`/sys/class/infiniband/${device}/${file}`, 'utf8').trim();
  } catch {
    return ''; // which ones there are depends on the driver
  }
}

function describeDevice({ name, kind, ports }: Device): string {
  const bus = readAttribute(name, 'device/uevent');
  const firmware = readAttribute(name, 'fw_ver');
  return [
    `${name}: ${kind}`,
    ...(bus.match(/(?<=^(DRIVER|PCI_ID)=).+/gm) ?? []),
    ...(firmware ? [`firmware ${firmware}`] : []),
    ...ports.map(({ number, state, mtu }) => `port ${number} ${state} with MTU ${mtu}`),
  ].join(', ');
}

export function describeHost(): string[] {
  const { version } = require('../../../package.json');
  const adapters = devices().map(describeDevice);
  const settings = Object.entries(configure()).filter(
    ([name, value]) => typeof value === 'number' || name === 'directDial',
  );
  const changed = settings.filter(([name]) => process.env[environmentName(name as keyof Options)]);
  const locked = () => (Number.isFinite(lockLimit()) ? byteSize(lockLimit()) : 'unlimited');
  return [
    `sdp-net ${version}, Node ${process.version}, ${process.platform} ${release()} on ${process.arch}`,
    ...(adapters.length > 0 ? [...adapters, `lock limit: ${locked()}`] : ['no RDMA device']),
    ...changed.map(([name, value]) => `${name}: ${value}`),
  ];
}
