#!/usr/bin/env node
import { copyFile, writeFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';
import { boot } from './boot.mjs';
import { whyUnavailable, withHosts } from './hosts.mjs';

const usage = `Usage: node test/support/guests/cli.mjs [--pcap FILE] [--cpus N] COMMAND_A [COMMAND_B]
       node test/support/guests/cli.mjs --stay FILE
       node test/support/guests/cli.mjs --prepare

Runs shell commands at once on two Soft-RoCE hosts, in the current directory, and fails if either does.
They find the addresses in $SELF, $PEER, $SELF6 and $PEER6. --prepare only fetches the guests' kernel.
--stay keeps two hosts up until it is interrupted, for test runs that have SDP_TEST_HOSTS=FILE.`;

const { values, positionals: commands } = parseArgs({
  allowPositionals: true,
  options: {
    pcap: { type: 'string' },
    cpus: { type: 'string' },
    stay: { type: 'string' },
    prepare: { type: 'boolean' },
    help: { type: 'boolean' },
  },
});

function stop(message, status) {
  console.error(message);
  process.exit(status);
}

async function runOn(self, peer, command) {
  const env = { SELF: self.address, PEER: peer.address, SELF6: self.address6, PEER6: peer.address6 };
  const child = self.spawn(command, { env, cwd: process.cwd(), input: '' });
  child.on('stdout', (text) => process.stdout.write(text)).on('stderr', (text) => process.stderr.write(text));
  return (await child.exit()).status ?? 1;
}

async function runCommands({ a, b, network }) {
  if (values.pcap && !network) throw new Error('--pcap needs guests: unset SDP_TEST_ADDRESS');
  const capture = values.pcap && (await network.capture());
  const statuses = await Promise.all(commands.map((text, i) => (i ? runOn(b, a, text) : runOn(a, b, text))));
  if (capture) await copyFile(await capture.stop(), values.pcap);
  return statuses.find((status) => status !== 0) ?? 0;
}

if (values.help) stop(usage, 0);
if (!values.prepare && !values.stay && ![1, 2].includes(commands.length)) stop(usage, 2);
const reason = whyUnavailable();
if (reason) stop(`No RDMA hosts: ${reason}`, 1);
// Leaving through exit removes the guests' files.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
if (values.stay) await writeFile(values.stay, JSON.stringify((await boot({ cpus: values.cpus })).layout));
else if (!values.prepare) process.exitCode = await withHosts(runCommands, { cpus: values.cpus });
