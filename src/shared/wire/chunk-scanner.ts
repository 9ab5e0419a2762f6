import { MIB } from "../constants.js";
import { decodeError } from "../errors.js";
import { FRAME_HEADER_BYTES, frameContentSize, frameSize } from "./frames.js";
import { readVarint } from "./varint.js";

/** The most bytes that one chunk may take on the wire, padding frames included. */
export const MAX_CHUNK_WIRE_BYTES = 12 * MIB;

/** Plain and compressed. Neither can start a chunk, whose third byte would be `ff`. */
const EMPTY_FRAMES = ["01040000d8ea82a2", "00050000d8ea82a200"].map((hex) =>
  Buffer.from(hex, "hex"),
);

/** Where a whole chunk lies in the scanned bytes. */
export interface ChunkExtent {
  readonly code: number;
  readonly payloadBytes: number;
  readonly start: number;
  readonly framesStart: number;
  readonly end: number;
}

/** Finds chunk boundaries from frame headers, in bytes that may arrive in pieces of any size. */
export class ChunkScanner {
  readonly #maxPayloadBytes: number;
  readonly #hasCode: boolean;
  #start: number;
  #payloadBytes = 0;
  #missingBytes = 0;
  #framesStart = 0;
  #at = 0;
  #followsEmptyPayload = false;

  /** A request is a chunk without a response code. The first chunk is at `start`. */
  constructor(maxPayloadBytes: number, kind: "request" | "response", start = 0) {
    this.#start = start;
    this.#maxPayloadBytes = maxPayloadBytes;
    this.#hasCode = kind === "response";
  }

  /** The start of the first chunk that is not whole. */
  get chunkStart(): number {
    return this.#start;
  }

  /** The chunks that end within `available`, and that were not found before. */
  *chunks(bytes: Buffer, available: number): Generator<ChunkExtent> {
    for (let next = this.scan(bytes, available); next; next = this.scan(bytes, available))
      yield next;
  }

  /** Whether nothing follows the chunks that were found. */
  isBetweenChunks(bytes: Buffer, available: number): boolean {
    this.#skipEmptyFrame(bytes, available);
    return this.#start === available;
  }

  /** The next chunk, or `undefined` while it reaches beyond `available`. */
  scan(bytes: Buffer, available: number): ChunkExtent | undefined {
    if (!this.#skipEmptyFrame(bytes, available)) return undefined;
    if (this.#framesStart === 0 && !this.#scanLength(bytes, available)) return undefined;
    while (this.#missingBytes > 0 || this.#at === this.#framesStart) {
      if (this.#at + FRAME_HEADER_BYTES > available) return undefined;
      const size = frameSize(bytes, this.#at, this.#at === this.#framesStart);
      if (this.#at + size - this.#start > MAX_CHUNK_WIRE_BYTES)
        throw decodeError(`a chunk takes more than ${MAX_CHUNK_WIRE_BYTES} bytes on the wire`);
      if (this.#at + size > available) return undefined;
      this.#missingBytes -= frameContentSize(bytes, this.#at, size);
      if (this.#missingBytes < 0) throw decodeError("a chunk is longer than it declares");
      this.#at += size;
    }
    const extent = {
      code: this.#hasCode ? (bytes[this.#start] ?? 0) : 0,
      payloadBytes: this.#payloadBytes,
      start: this.#start,
      framesStart: this.#framesStart,
      end: this.#at,
    };
    this.#start = this.#at;
    this.#framesStart = 0;
    this.#followsEmptyPayload = this.#payloadBytes === 0;
    return extent;
  }

  /** Some peers follow an empty payload with one empty frame. False while that is undecided. */
  #skipEmptyFrame(bytes: Buffer, available: number): boolean {
    if (!this.#followsEmptyPayload) return true;
    const rest = bytes.subarray(this.#start, available);
    const frame = EMPTY_FRAMES.find((empty) =>
      empty.subarray(0, rest.length).equals(rest.subarray(0, empty.length)),
    );
    if (frame && rest.length < frame.length) return false;
    this.#start += frame?.length ?? 0;
    this.#followsEmptyPayload = false;
    return true;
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
