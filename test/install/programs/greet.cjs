// Makes one connection with the given module, and prints how it went.
module.exports = (net) => {
  const server = net.createServer((socket) => socket.end('hello'));
  server.listen(0, '127.0.0.1', () => {
    const socket = net.connect(server.address().port, '127.0.0.1').setEncoding('utf8');
    socket.on('data', (text) => {
      console.log(JSON.stringify({ text, transport: socket.transport, reason: socket.fallbackReason?.code }));
      server.close();
    });
  });
};
