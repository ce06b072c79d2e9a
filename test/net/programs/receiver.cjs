// Answers on each socket or server that its parent sends.
const net = require('sdp-net');

process.on('message', (_, handle) => {
  if (handle instanceof net.Socket) handle.end('child');
  else {
    handle.on('connection', (socket) => socket.end('child'));
    process.send('listening');
  }
});
