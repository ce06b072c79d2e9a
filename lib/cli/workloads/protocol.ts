// What a benchmark's client asks of its server: a fixed-size request, first on every connection.

export enum Service {
  Echo = 1,
  /** Writes `size` bytes at a time for `milliseconds`, then ends. */
  Stream,
  /** Answers with the server's Usage as JSON. */
  Usage,
  /** Answers with lines of text about the server's host, if it offers them. */
  Describe,
  Reset,
}

export interface Request {
  service: Service;
  size: number;
  milliseconds: number;
}

export const REQUEST_SIZE = 16;
export const MAX_WRITE_SIZE = 16 * 1024 * 1024;
export const MAX_MILLISECONDS = 3600 * 1000;
const MAGIC = 0x53445042;

export function encodeRequest({ service, size, milliseconds }: Request): Buffer {
  const bytes = Buffer.alloc(REQUEST_SIZE);
  for (const [index, word] of [MAGIC, service, size, milliseconds].entries())
    bytes.writeUInt32BE(word, 4 * index);
  return bytes;
}

export function decodeRequest(bytes: Buffer): Request | undefined {
  const request = {
    service: bytes.readUInt32BE(4),
    size: bytes.readUInt32BE(8),
    milliseconds: bytes.readUInt32BE(12),
  };
  const sane =
    request.size >= 1 && request.size <= MAX_WRITE_SIZE && request.milliseconds <= MAX_MILLISECONDS;
  return bytes.readUInt32BE(0) === MAGIC && request.service in Service && sane ? request : undefined;
}
