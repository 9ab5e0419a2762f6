import { asBuffer } from "../bytes.js";
import { MAX_PAYLOAD_BYTES } from "../constants.js";
import { decodeError, type PeerErrorCode, VerityError } from "../errors.js";
import { type ChunkExtent, ChunkScanner } from "./chunk-scanner.js";
import { decodeFrames, encodeFrames, frameContentSize, frameSize } from "./frames.js";
import { PlainFrames } from "./plain-frames.js";
import { checkPayloadSize } from "./snappy.js";
import { encodeVarint } from "./varint.js";

export const RESPONSE_CODES = {
  SUCCESS: 0,
  INVALID_REQUEST: 1,
  SERVER_ERROR: 2,
  RESOURCE_UNAVAILABLE: 3,
} as const;

const MAX_ERROR_BYTES = 256;
const PLAIN_FRAME = 0x01;
/** Plain and compressed. Neither can start a chunk, whose third byte would be `ff`. */
const EMPTY_FRAMES = ["01040000d8ea82a2", "00050000d8ea82a200"].map((hex) =>
  Buffer.from(hex, "hex"),
);

export interface ResponseChunk {
  readonly code: number;
  readonly payload: Buffer;
}

export function encodeRequest(payload: Uint8Array): Buffer {
  checkPayloadSize(payload);
  return encodeFrames(encodeVarint(payload.length), payload);
}

/** What comes before a chunk's frames. */
export const chunkPrefix = (code: number, payloadBytes: number): Buffer =>
  Buffer.from([code, ...encodeVarint(payloadBytes)]);

/** Proofs do not compress, so the frames are plain. */
export function encodeChunk(code: number, payload: Uint8Array): Buffer {
  checkPayloadSize(payload);
  return new PlainFrames(chunkPrefix(code, payload.length), payload, 0).finish([]);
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

/** The first `length` bytes of a payload or more, if it has so many. A look, which may check no CRC. */
export function payloadStart(bytes: Buffer, extent: ChunkExtent, length: number): Buffer {
  let end = extent.framesStart;
  let payloadBytes = 0;
  while (payloadBytes < length && end < extent.end) {
    const size = frameSize(bytes, end, false);
    const contentBytes = frameContentSize(bytes, end, size);
    if (payloadBytes === 0 && contentBytes >= length && bytes[end] === PLAIN_FRAME)
      return bytes.subarray(end + size - contentBytes, end + size);
    payloadBytes += contentBytes;
    end += size;
  }
  return payloadOf(bytes, { ...extent, payloadBytes, end });
}

/** Where the next chunk starts: some peers follow an empty payload with one empty frame. */
function endOf(bytes: Buffer, { payloadBytes, end }: ChunkExtent): number {
  const follows = (frame: Buffer): boolean => frame.equals(bytes.subarray(end, end + frame.length));
  return end + ((payloadBytes === 0 && EMPTY_FRAMES.find(follows)?.length) || 0);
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
  const extent = new ChunkScanner(0, maxPayloadBytes, "request").scan(bytes, bytes.length);
  if (!extent) throw decodeError("the request is cut short");
  if (endOf(bytes, extent) !== bytes.length) throw decodeError("bytes follow the request");
  return payloadOf(bytes, extent);
}

/** The chunks of a response that is in memory as a whole. */
export function* decodeResponse(
  response: Uint8Array,
  maxPayloadBytes = MAX_PAYLOAD_BYTES,
): Generator<ResponseChunk> {
  const bytes = asBuffer(response);
  for (let at = 0; at < bytes.length; ) {
    const extent = new ChunkScanner(at, maxPayloadBytes, "response").scan(bytes, bytes.length);
    if (!extent) throw decodeError("the response ends inside a chunk");
    yield { code: extent.code, payload: payloadOf(bytes, extent) };
    at = endOf(bytes, extent);
  }
}
