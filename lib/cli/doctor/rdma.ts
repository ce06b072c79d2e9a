// What RDMA needs of a machine, in the order in which it is set up.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { constants, networkInterfaces } from 'node:os';
import { configure } from '../../net/api.js';
import { Cause, type Failure, native } from '../../platform/binding.js';
import { REASONS } from '../../platform/tables.js';
import type { Device } from '../../platform/types.js';
import type { Check } from './check.js';
import { checkLockedMemory } from './locked-memory.js';
import type { Loopback } from './loopback.js';

const KERNEL_DEVICES = '/sys/class/infiniband';
const KERNEL_BACKLOG = '/proc/sys/net/rdma_ucm/max_backlog';
export const REBUILD = '  npm explore sdp-net -- npm run compile';

const INSTALL = [
  '  sudo apt install rdma-core ibverbs-providers librdmacm1   # Debian, Ubuntu',
  '  sudo dnf install rdma-core libibverbs librdmacm           # RHEL, Fedora',
];

function checkLibraries(failure: Failure | undefined): Check {
  const name = 'RDMA libraries';
  const absent = (detail: string, fix: string[]): Check => ({ name, status: 'absent', detail, fix });
  if (failure?.cause === Cause.NotBuilt) {
    const headers = 'Install libibverbs-dev and librdmacm-dev (or rdma-core-devel), then:';
    return absent('this copy of sdp-net was built without RDMA', [headers, REBUILD]);
  }
  if (failure?.cause === Cause.NoLibrary)
    return absent(failure.detail, ['To use RDMA, install them:', ...INSTALL]);
  return { name, status: 'ok', detail: 'libibverbs and librdmacm' };
}

function explainNoDevice(failure: Failure | undefined): Check {
  const name = 'RDMA device';
  const known = existsSync(KERNEL_DEVICES) ? readdirSync(KERNEL_DEVICES).join(', ') : '';
  if (failure?.cause === Cause.System) {
    const fix = ['Check that this user may open the files in /dev/infiniband.'];
    return { name, status: 'warning', detail: failure.detail, fix };
  }
  if (failure?.errno === -constants.errno.ENOTSUP) return { name, status: 'absent', detail: failure.detail };
  if (known) {
    const fix = existsSync('/dev/infiniband/rdma_cm')
      ? ["Install the adapter's user-space driver:", ...INSTALL]
      : [
          '/dev/infiniband/rdma_cm is missing. In a container, pass /dev/infiniband in. On a host:',
          '  sudo modprobe -a rdma_ucm ib_uverbs',
        ];
    return { name, status: 'warning', detail: `the kernel has ${known}, but programs can't use it`, fix };
  }
  const interfaces = Object.entries(networkInterfaces());
  const [netdev = 'eth0'] =
    interfaces.find(([, addresses]) => addresses?.some((each) => !each.internal)) ?? [];
  const fix = [
    'To try RDMA with no adapter, Soft-RoCE imitates one (for tests, not for speed):',
    '  sudo modprobe -a rdma_rxe rdma_ucm',
    `  sudo rdma link add rxe0 type rxe netdev ${netdev}`,
  ];
  return { name, status: 'absent', detail: 'none', fix };
}

/** A link-local address needs a zone, and other hosts' programs seldom dial one. */
const usableAddresses = (port: Device['ports'][number]): string[] =>
  port.addresses.filter((address) => !address.startsWith('fe80:'));

/** One for each port that a connection can use. iWARP works only with directDial. */
export const activeAdapters = (devices: Device[]): (Loopback & { name: string })[] =>
  devices.flatMap(({ name, kind, ports }) =>
    ports.flatMap((port) => {
      const [host] = usableAddresses(port);
      const directDial = kind === 'iWARP' || configure().directDial;
      return port.state === 'active' && host
        ? [{ name, host, sdp: { transports: ['rdma'], directDial } }]
        : [];
    }),
  );

function checkPort(device: Device, port: Device['ports'][number]): Check {
  const name = 'RDMA device';
  const title = `${device.name} port ${port.number} (${device.kind})`;
  const infiniBand = port.linkLayer === 'InfiniBand';
  if (port.state !== 'active') {
    const fix =
      infiniBand && port.state !== 'down'
        ? [
            'The cable is in, but no subnet manager has set the port up. Run one, on the switch or a host:',
            '  sudo opensm -B',
          ]
        : [
            'Check its cable, and bring up its interface, which `rdma link` names:',
            '  sudo ip link set INTERFACE up',
          ];
    return { name, status: 'warning', detail: `${title} is ${port.state}`, fix };
  }
  const addresses = usableAddresses(port);
  if (addresses.length === 0) {
    const fix = [
      `SDP finds its peers by IP address. Give one to the port's ${infiniBand ? 'IPoIB ' : ''}interface:`,
      ...(infiniBand ? ['  sudo modprobe ib_ipoib'] : []),
      '  sudo ip address add ADDRESS/PREFIX dev INTERFACE',
    ];
    return { name, status: 'warning', detail: `${title} is active, but has no IP address`, fix };
  }
  const detail = `${title} is active, MTU ${port.mtu}, at ${addresses.join(', ')}`;
  return {
    name,
    status: 'ok',
    detail,
    ...(device.kind === 'iWARP' && { fix: [`${REASONS.SDP_IWARP.remedy}.`] }),
  };
}

function checkBacklog(): Check[] {
  // Only the first network namespace has the file.
  if (!existsSync(KERNEL_BACKLOG)) return [];
  const name = 'RDMA backlog';
  const kernel = Number(readFileSync(KERNEL_BACKLOG, 'utf8'));
  const { maxBacklog } = native.getLimits();
  const detail = `the kernel queues up to ${kernel} connection requests for each listener`;
  if (kernel >= maxBacklog) return [{ name, status: 'ok', detail }];
  const fix = [
    `That is less than maxBacklog, so a burst of clients may wait for seconds. To raise it:`,
    `  sudo sysctl net.rdma_ucm.max_backlog=${maxBacklog}`,
  ];
  return [{ name, status: 'warning', detail, fix }];
}

/** Stops at the first thing that is missing, since the rest depends on it. */
export async function checkRdmaSetup(timeout: number): Promise<Check[]> {
  const found = native.devices();
  const [devices, failure] = Array.isArray(found) ? [found, undefined] : [[], found];
  const libraries = checkLibraries(failure);
  if (libraries.status !== 'ok') return [libraries];
  const ports = devices.flatMap((device) => device.ports.map((port) => checkPort(device, port)));
  if (ports.length === 0) return [libraries, explainNoDevice(failure)];
  const lockedMemory = await checkLockedMemory(activeAdapters(devices)[0], timeout);
  return [libraries, ...ports, lockedMemory, ...checkBacklog()];
}
