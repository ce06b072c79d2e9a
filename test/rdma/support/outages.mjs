// Ways for a path to fail under a fleet of connections (fleet.cjs). The benchmark uses them too.

/** Makes a host drop the packets that reach it and fit an nftables `match`. */
async function drop(host, table, match) {
  const chain = `chain in { type filter hook input priority 0; ${match} counter drop; }`;
  await host.run(['nft', `table inet ${table} { ${chain}; }`]);
  return {
    count: async () => Number((await host.run(`nft list table inet ${table}`)).match(/packets (\d+)/)[1]),
    stop: () => host.run(`nft delete table inet ${table}`),
  };
}

/** Makes a host drop the RoCE packets that reach it, or those that also fit an nftables `match`. */
export const dropRdma = (host, match = '') => drop(host, 'loss', `udp dport 4791 ${match}`);
export const dropTcp = (host) => drop(host, 'notcp', 'meta l4proto tcp');

/**
 * On one host alone, it leads nowhere. It still lets rxe0 be deleted: that waits for each process to close the
 * device, and librdmacm never closes its last.
 */
export const addSecondDevice = (host) => host.run('rdma link add rxe1 type rxe netdev eth1');
export const deleteDevice = (host) => host.run('rdma link delete rxe0');
export const addDevice = (host) => host.run('rdma link add rxe0 type rxe netdev eth0');

/** Connects `count` streams from the program B to A, which takes five ports from `port`. */
export async function launchFleet(A, B, { port, count = 50, kinds, sdp, serverSdp = sdp }) {
  const server = await A.serveFleet({ port, kinds, sdp: serverSdp });
  const client = await B.dialFleet({ host: A.address, port, count, kinds, sdp });
  await server.ready(count);
  const both = (method, ...args) => Promise.all([client, server].map((half) => half[method](...args)));
  return { client, server, both, count };
}
