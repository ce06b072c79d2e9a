// Runs the function in each message on the socket that comes with it, and sends back its value.
const { once } = require('node:events');

const closed = (socket) =>
  new Promise((resolve) => {
    let outcome = 'closed';
    socket.on('end', () => (outcome = 'end')).on('error', ({ code }) => (outcome = code));
    socket.on('close', () => resolve(outcome));
  });

process.on('message', async (source, socket) => {
  const value = await new Function(`return ${source}`)()(socket, { closed, once, require });
  if (value !== undefined) process.send(value);
});
