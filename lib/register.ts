// `node --import sdp-net/register app.js`: puts every socket and server of an unchanged program on SDP.
import { Socket } from 'node:net';

// NODE_OPTIONS and the command line may name different copies of the package. Only the first is loaded.
const kRegistered = Symbol.for('sdp-net.registered');

if (!(kRegistered in Socket)) {
  Object.defineProperty(Socket, kRegistered, { value: true });
  require('./preload.js');
}
