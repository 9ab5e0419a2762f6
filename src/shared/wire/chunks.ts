import { asBuffer } from "../bytes.js";
import { MAX_PAYLOAD_BYTES } from "../constants.js";
import { decodeError, type PeerErrorCode, VerityError } from "../errors.js";
import { type ChunkExtent, ChunkScanner } from "./chunk-scanner.js";
import { decodeFrames, encodeFrames, frameContentSize, frameSize, PLAIN } from "./frames.js";
import { checkPayloadSize } from "./snappy.js";
import { plainChunkBytes, writePlainChunk } from "./uncompressed-frames.js";
import { encodeVarint } from "./varint.js";

export const RESPONSE_CODES = {
  SUCCESS: 0,
  INVALID_REQUEST: 1,
  SERVER_ERROR: 2,
  RESOURCE_UNAVAILABLE: 3,
} as const;

const MAX_ERROR_BYTES = 256;

export interface ResponseChunk {
  readonly code: number;
  readonly payload: Buffer;
}

export function encodeRequest(payload: Uint8Array): Buffer {
  checkPayloadSize(payload);
  return encodeFrames(encodeVarint(payload.length), payload);
}

export function encodeChunk(code: number, payload: Uint8Array): Buffer {
  checkPayloadSize(payload);
  const chunk = Buffer.allocUnsafe(plainChunkBytes(payload.length));
  writePlainChunk(chunk, code, [payload]);
  return chunk;
}

export function encodeErrorChunk(code: PeerErrorCode, message: string): Buffer {
  // `write` stops short of a character that does not fit.
  const text = Buffer.alloc(MAX_ERROR_BYTES);
  return encodeChunk(RESPONSE_CODES[code], text.subarray(0, text.write(message)));
}

export function payloadOf(bytes: Buffer, extent: ChunkExtent): Buffer {
  const payload = Buffer.allocUnsafe(extent.payloadBytes);
  decodeFrames(bytes.subarray(extent.framesStart, extent.end), payload);
  return payload;
}

/** At least the first `length` bytes of a payload, if it has so many. Their CRC may not be checked. */
export function payloadStart(bytes: Buffer, extent: ChunkExtent, length: number): Buffer {
  let end = extent.framesStart;
  let payloadBytes = 0;
  while (payloadBytes < length && end < extent.end) {
    const size = frameSize(bytes, end, false);
    const contentBytes = frameContentSize(bytes, end, size);
    if (payloadBytes === 0 && contentBytes >= length && bytes[end] === PLAIN)
      return bytes.subarray(end + size - contentBytes, end + size);
    payloadBytes += contentBytes;
    end += size;
  }
  return payloadOf(bytes, { ...extent, payloadBytes, end });
}

function peerErrorCode(code: number): PeerErrorCode {
  if (code === RESPONSE_CODES.RESOURCE_UNAVAILABLE) return "RESOURCE_UNAVAILABLE";
  return code === RESPONSE_CODES.INVALID_REQUEST || code >= 128
    ? "INVALID_REQUEST"
    : "SERVER_ERROR";
}

/** The error that a chunk with a code other than success stands for. */
export function peerError({ code, payload }: ResponseChunk): VerityError {
  // Quoted, since a peer's text may hold control characters.
  const text = JSON.stringify(payload.toString("utf8", 0, MAX_ERROR_BYTES));
  return new VerityError(peerErrorCode(code), `the peer answered ${text}`);
}

export function decodeRequest(request: Uint8Array, maxPayloadBytes = MAX_PAYLOAD_BYTES): Buffer {
  const bytes = asBuffer(request);
  const scanner = new ChunkScanner(maxPayloadBytes, "request");
  const extent = scanner.scan(bytes, bytes.length);
  if (!extent) throw decodeError("the request is cut short");
  if (!scanner.isBetweenChunks(bytes, bytes.length)) throw decodeError("bytes follow the request");
  return payloadOf(bytes, extent);
}

/** The chunks of a response that is in memory as a whole. */
export function* decodeResponse(
  response: Uint8Array,
  maxPayloadBytes = MAX_PAYLOAD_BYTES,
): Generator<ResponseChunk> {
  const bytes = asBuffer(response);
  const scanner = new ChunkScanner(maxPayloadBytes, "response");
  for (const extent of scanner.chunks(bytes, bytes.length))
    yield { code: extent.code, payload: payloadOf(bytes, extent) };
  if (!scanner.isBetweenChunks(bytes, bytes.length))
    throw decodeError("the response ends inside a chunk");
}
