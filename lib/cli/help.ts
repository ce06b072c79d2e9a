// The text of --help.

export const OVERVIEW = `sdp-net: node:net over the Sockets Direct Protocol (RDMA between hosts, shared memory on one)

Usage: sdp-net COMMAND [OPTIONS]

  survey    which connections of a running system could leave TCP, and their settings
  run       run an unchanged program on SDP
  compare   your own load test, with and without SDP
  stat      the live connections of your processes, or for root of the whole host
  capture   return a process's connections to TCP for a while, so that tcpdump sees them
  doctor    what this machine can use, and how to mend what it can't
  library   the path of libsdp-net.so, for LD_PRELOAD
  explain   which line of a rule file fits an address
  bench     throughput and latency, beside TCP's
  cat       netcat over SDP, and a relay to and from TCP

  -h, --help      this text, or after a command, that command's
  -v, --version   the version

The SDP_ variables apply as to any program. RDMA begins on the server's TCP port, which must be open
even with -t rdma. With SDP_DIRECT_DIAL=1 at both ends it has no TCP connection, as iWARP requires.

Exit status: 0 success, 1 failure, 2 a mistake in the arguments or settings.`;

export const HELP = {
  doctor: `Usage: sdp-net doctor [OPTIONS]                         check this machine, with a real connection on each transport
       sdp-net doctor [OPTIONS] HOST:PORT               connect once, and say which transport a client gets, and why
       sdp-net doctor --verify --listen [[HOST:]PORT]   serve a self-test until interrupted (port 5301)
       sdp-net doctor --verify [OPTIONS] HOST[:PORT]    test RDMA to that server for about a minute, and report

  -t, --transports LIST   fail unless each of these works; with an address or --verify, allow only these
      --timeout SECONDS   for each connection (10)
      --time SECONDS      for each timed part of --verify (3)
      --json

A machine with only shared memory is healthy. To insist on RDMA: sdp-net doctor -t rdma`,

  bench: `Usage: sdp-net bench [OPTIONS]                 both ends on this machine
       sdp-net bench --listen [[HOST:]PORT]    serve until interrupted (port 5301)
       sdp-net bench [OPTIONS] HOST[:PORT]     measure against that server

  -t, --transports LIST   the SDP transports to try (shm,rdma)
      --time SECONDS      for each measurement (1)
      --size BYTES        of each write in the throughput test (65536)
      --json`,

  cat: `Usage: sdp-net cat HOST:PORT                            join standard input and output to a connection
       sdp-net cat --listen [HOST:]PORT                 the same, for the first client
       sdp-net cat --listen [HOST:]PORT --to HOST:PORT  relay every client, until interrupted

  -t, --transports LIST     what the connection or listener may use (shm,rdma,tcp)
      --to-transports LIST  what a relay's onward connections may use (shm,rdma,tcp)
  -q, --quiet               print only errors

The end of input closes one direction; the command ends when both have closed.
A PORT alone listens on every interface. To reach a Redis server across the fabric:

  server$ sdp-net cat --listen 7000 --to 127.0.0.1:6379
  client$ sdp-net cat --listen 127.0.0.1:6379 --to server:7000`,

  survey: `Usage: sdp-net survey [OPTIONS]

Watches the kernel's TCP counters, with no preload and no restart. It lists who talks to whom, says which
of those hops could use shared memory or RDMA, and prints the settings for both ends. Run it as root
and under load. A stream that is on SDP already is not seen.

      --time SECONDS   how long to watch (5)
      --json`,

  capture: `Usage: sdp-net capture [OPTIONS] PID...

Returns the streams of those processes to TCP until it is interrupted, so that tcpdump and similar tools
see their bytes. No connection is closed. Only a process's own user and root may do this.

      --timeout SECONDS   how long a process may take to answer (5)`,

  stat: `Usage: sdp-net stat [OPTIONS] [PID...]

Lists the listeners and connections of your processes that use sdp-net. Root sees the whole host.

  -p, --port LIST          only those with one of these ports, at either end
      --program TEXT       only programs whose name contains this
  -t, --transport LIST     only those on shm, rdma or tcp
  -w, --watch              repeat until interrupted
      --interval SECONDS   between repeats (1)
      --timeout SECONDS    how long a process may stay silent (2)
      --totals             only the totals: connections and bytes, by transport and by reason
      --json               every field, one line for each snapshot

RECV-Q, SEND-Q   bytes that the program has not read, and bytes not yet sent
CREDITS          messages that this end / its peer may send now; 0 or 1 means that the reader is behind
BUFFERS          the largest message out / in
MOVES            times that it has moved to TCP or to a new RDMA path, after its RDMA path failed`,

  run: `Usage: sdp-net run [OPTIONS] -- COMMAND [ARGUMENT...]

Runs COMMAND and exits as it does. Every Node process that it starts gets sdp-net/register, and every
other program gets libsdp-net.so.

  -t, --transports LIST   sets SDP_TRANSPORTS
      --rules FILE        sets SDP_RULES
      --node-only         leaves libsdp-net.so out

Example: sdp-net run -- npm start`,

  library: `Usage: sdp-net library

Prints the path of libsdp-net.so, which gives SDP to programs that are not written in Node.

Example: LD_PRELOAD="$(sdp-net library)" redis-server`,

  compare: `Usage: sdp-net compare [OPTIONS] -- COMMAND [ARGUMENT...]

Runs COMMAND with and without sdp-net, in turn, and compares time and CPU. COMMAND should start
both its servers and its load, do a fixed amount of work, and exit. What it leaves running is ended.

  -n, --runs COUNT        of each kind (5), after one that counts connections
  -t, --transports LIST   sets SDP_TRANSPORTS
      --rules FILE        sets SDP_RULES
      --node-only         leaves libsdp-net.so out
      --json

Example: sdp-net compare -- sh -c 'node server.js & node load.js'`,

  explain: `Usage: sdp-net explain [OPTIONS] HOST:PORT   show which rule fits, without connecting

      --rules FILE     the rule file (SDP_RULES, else LIBSDP_CONFIG_FILE)
      --server         for a server that binds the address, not a client that dials it
      --program NAME   the script's name, for rules that name one
      --json`,
};
