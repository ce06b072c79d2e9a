import 'sdp-net/register';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import tls from 'node:tls';

const sdp = { transports: ['shm', 'tcp'] } as const;

export const servers: net.Server[] = [
  http.createServer({ sdp }, (request, response) => response.end(request.socket.transport)),
  https.createServer({ sdp }, (request) => request.socket.fallbackReason?.code === 'SDP_NOT_BUSY'),
  http2.createServer({ sdp }, (request) => request.socket.transport),
  http2.createSecureServer({ sdp }),
  tls.createServer({ sdp }, (socket) => socket.sdpInfo()?.sendCredits),
  net.createServer({ sdp }, (socket) => socket.on('transportchange', ({ to }) => to)),
];
export const transports: string[] = http.createServer().transports;
export const clients = [net.connect({ port: 1, sdp }), http.get({ port: 1, sdp })];

// @ts-expect-error: no such transport
http.createServer({ sdp: { transports: ['udp'] } });
// @ts-expect-error: no such transport
http.createServer((request) => request.socket.transport === 'udp');
