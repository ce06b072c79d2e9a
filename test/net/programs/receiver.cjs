// Answers on each socket or server that its parent sends. Given a port, it tries to send an SDP socket back.
const net = require('sdp-net');

process.on('message', (message, handle) => {
  if (handle instanceof net.Socket) handle.end('child');
  else if (handle) {
    handle.on('connection', (socket) => socket.end('child'));
    process.send('listening');
  } else {
    const socket = net.connect({ host: '127.0.0.1', port: message, sdp: { transports: ['shm'] } }, () => {
      try {
        process.send('socket', socket);
      } catch (error) {
        socket.end(error.code);
      }
    });
  }
});
