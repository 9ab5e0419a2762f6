import { MIB } from "../constants.js";
import { decodeError } from "../errors.js";
import { FRAME_HEADER_BYTES, frameContentSize, frameSize } from "./frames.js";
import { readVarint } from "./varint.js";

/** The most bytes that one chunk may take on the wire, padding frames included. */
export const MAX_CHUNK_WIRE_BYTES = 12 * MIB;

/** Where a whole chunk lies in the scanned bytes. */
export interface ChunkExtent {
  readonly code: number;
  readonly payloadBytes: number;
  readonly framesStart: number;
  readonly end: number;
}

/**
 * Finds the end of one chunk from its frame headers alone. It resumes where it stopped, so the
 * bytes may arrive in any split, and it refuses a declared length before anything is allocated.
 */
export class ChunkScanner {
  readonly #start: number;
  readonly #maxPayloadBytes: number;
  readonly #hasCode: boolean;
  #payloadBytes = 0;
  #missingBytes = 0;
  #framesStart = 0;
  #at = 0;

  /** A request is a chunk without a response code. */
  constructor(start: number, maxPayloadBytes: number, kind: "request" | "response") {
    this.#start = start;
    this.#maxPayloadBytes = maxPayloadBytes;
    this.#hasCode = kind === "response";
  }

  /** Of the payload, once its length is known: what no whole frame has brought yet. */
  get missingBytes(): number {
    return this.#missingBytes;
  }

  /** Returns `undefined` while the chunk reaches beyond `available`. */
  scan(bytes: Buffer, available: number): ChunkExtent | undefined {
    if (this.#framesStart === 0 && !this.#scanLength(bytes, available)) return undefined;
    while (this.#missingBytes > 0 || this.#at === this.#framesStart) {
      if (this.#at + FRAME_HEADER_BYTES > available) return undefined;
      const size = frameSize(bytes, this.#at, this.#at === this.#framesStart);
      if (this.#at + size - this.#start > MAX_CHUNK_WIRE_BYTES) {
        throw decodeError(`a chunk takes more than ${MAX_CHUNK_WIRE_BYTES} bytes on the wire`);
      }
      if (this.#at + size > available) return undefined;
      this.#missingBytes -= frameContentSize(bytes, this.#at, size);
      if (this.#missingBytes < 0) throw decodeError("a chunk is longer than it declares");
      this.#at += size;
    }
    return {
      code: this.#hasCode ? (bytes[this.#start] ?? 0) : 0,
      payloadBytes: this.#payloadBytes,
      framesStart: this.#framesStart,
      end: this.#at,
    };
  }

  #scanLength(bytes: Buffer, available: number): boolean {
    const length = readVarint(bytes, this.#start + (this.#hasCode ? 1 : 0), available);
    if (!length) return false;
    if (length.value > this.#maxPayloadBytes) {
      const limit = this.#maxPayloadBytes;
      throw decodeError(`a chunk declares ${length.value} bytes; the limit is ${limit}`);
    }
    this.#payloadBytes = this.#missingBytes = Number(length.value);
    this.#framesStart = this.#at = length.end;
    return true;
  }
}
