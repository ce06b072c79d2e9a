// `node --require sdp-net/register app.js`, or `--import`: puts every socket and server of an unchanged program on SDP.
import type { ServerAdditions, SocketAdditions, WithSdp } from './net/types.js';
import { preload } from './preload/index.js';

// The options of tls, https and http2's secure server extend those of net.
declare module 'node:net' {
  interface Socket extends SocketAdditions {}
  interface Server extends ServerAdditions {}
  interface SocketConstructorOpts extends WithSdp {}
  interface TcpSocketConnectOpts extends WithSdp {}
  interface IpcSocketConnectOpts extends WithSdp {}
  interface ServerOpts extends WithSdp {}
}

declare module 'node:http' {
  interface ServerOptions extends WithSdp {}
  interface ClientRequestArgs extends WithSdp {}
}

declare module 'node:http2' {
  interface SessionOptions extends WithSdp {}
}

preload(() => require('./load.js').preloadRuntime(), 'load' in module);
