// sdp-net cat: netcat over SDP, and the relay.
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { connect, createServer, type Socket } from '../net/api.js';
import { EXIT, exactlyOne, parseAddress, parseCommand, parseTransports, UsageError } from './arguments.js';
import { describeError, tell } from './output.js';
import { describeListener, describePeer, listen } from './sockets.js';

/** A plain close would pass a broken stream off as a whole one. */
function abort(socket: Socket): void {
  // libuv refuses to reset a socket whose shutdown is under way.
  const shuttingDown = socket.writableEnded && !socket.writableFinished;
  if (socket.destroyed || socket.connecting || shuttingDown) socket.destroy();
  else socket.resetAndDestroy();
}

/** Node never closes standard output, so its reader would not see the end while the other direction lasts. */
function endOutput(): void {
  process.stdout.write('', (error) => {
    if (error) return;
    closeSync(1);
    openSync(devNull, 'w');
  });
}

async function joinToStdio(socket: Socket): Promise<number> {
  const { stdin, stdout } = process;
  stdin.on('error', (error) => socket.emit('error', error));
  stdin.pipe(socket).pipe(stdout);
  // Nobody would know to type the end of input.
  socket.on('end', stdin.isTTY ? () => socket.end() : endOutput);
  try {
    await once(socket, 'close');
    return EXIT.ok;
  } finally {
    abort(socket);
    stdin.destroy();
  }
}

function relay(client: Socket, onward: Socket, log: (text: string) => void): void {
  const from = describePeer(client);
  onward.on('connect', () => log(`relaying ${from} to ${describePeer(onward)}`));
  for (const [source, sink] of [
    [client, onward],
    [onward, client],
  ] as const) {
    source.pipe(sink);
    source.on('error', (error) => {
      tell(`${from}: ${describeError(error)}`);
      abort(sink);
    });
  }
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseCommand(args, [
    'listen',
    'to',
    'transports',
    'to-transports',
    'quiet',
  ]);
  const address = exactlyOne(positionals, values.listen ? '[HOST:]PORT' : 'HOST:PORT');
  if (values.to !== undefined && !values.listen) throw new UsageError('--to needs --listen');
  if (values['to-transports'] && values.to === undefined) throw new UsageError('--to-transports needs --to');
  const log = values.quiet ? () => {} : tell;
  const optionsFor = (flag: 'transports' | 'to-transports') => ({
    allowHalfOpen: true,
    noDelay: true,
    sdp: { transports: parseTransports(`--${flag}`, values[flag]) },
  });

  if (!values.listen) {
    const socket = connect({ ...parseAddress(address), ...optionsFor('transports') });
    await once(socket, 'connect');
    log(`connected to ${describePeer(socket)}`);
    return joinToStdio(socket);
  }

  const onward = values.to !== undefined && { ...parseAddress(values.to), ...optionsFor('to-transports') };
  const server = createServer(optionsFor('transports'));
  if (!onward) server.maxConnections = 1;
  await listen(server, parseAddress(address, ''));
  log(describeListener(server));
  if (onward) {
    server.on('connection', (client) => relay(client as Socket, connect(onward), log));
    server.on('error', (error) => tell(describeError(error)));
    return EXIT.ok;
  }
  const [socket] = await once(server, 'connection');
  server.close();
  log(`connection from ${describePeer(socket)}`);
  return joinToStdio(socket);
}
