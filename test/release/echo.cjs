// Echoes one connection, under the preload:
//
//   accept         prints its port
//   connect PORT
//   hand-over      accepts, reads nothing, and at the end of its input gives the socket to cat
const { spawn } = require('node:child_process');
const net = require('node:net');

const [mode, port] = process.argv.slice(2);
const print = (message) => console.log(JSON.stringify(message));

function serve(socket) {
  const addon = process.report.getReport().sharedObjects.find((file) => file.endsWith('.node'));
  print({ transport: socket.transport, addon });
  if (mode !== 'hand-over') return socket.pipe(socket);
  process.stdin.resume().on('end', () => {
    spawn('/bin/cat', { stdio: [socket, socket, 'inherit'] });
    socket.destroy();
  });
}

if (mode === 'connect') {
  const socket = net.connect({ host: '127.0.0.1', port, allowHalfOpen: true }, () => serve(socket));
} else {
  const server = net.createServer({ allowHalfOpen: true, pauseOnConnect: true }, (socket) => {
    server.close();
    serve(socket);
  });
  server.listen(0, '127.0.0.1', () => print({ port: server.address().port }));
}
