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

/** Only Stream looks at `size` and `milliseconds`. */
export interface Request {
  service: Service;
  size: number;
  milliseconds: number;
}

export const REQUEST_SIZE = 16;
export const MAX_WRITE_SIZE = 16 * 1024 * 1024;
const MAX_MILLISECONDS = 3600 * 1000;
const MAGIC = 0x53445042;

export function encodeRequest(service: Service, size = 1, milliseconds = 0): Buffer {
  const bytes = Buffer.alloc(REQUEST_SIZE);
  for (const [index, word] of [MAGIC, service, size, milliseconds].entries())
    bytes.writeUInt32BE(word, 4 * index);
  return bytes;
}

export function decodeRequest(bytes: Buffer): Request | undefined {
  const word = (index: number): number => bytes.readUInt32BE(4 * index);
  const [magic, service, size, milliseconds] = [word(0), word(1), word(2), word(3)];
  const isInRange = size >= 1 && size <= MAX_WRITE_SIZE && milliseconds <= MAX_MILLISECONDS;
  return magic === MAGIC && service in Service && isInRange ? { service, size, milliseconds } : undefined;
}
