import { copyInto, readRoot, readUint64 } from "../../shared/bytes.js";
import { decodeError, VerityError } from "../../shared/errors.js";
import { HEADER } from "../../shared/ssz/block-bytes.js";
import { OFFSET_BYTES } from "../../shared/ssz/layout.js";
import { MAX_BLOCK_BYTES } from "../../shared/tasks/block-record.js";
import { type ChunkExtent, ChunkScanner } from "../../shared/wire/chunk-scanner.js";
import { payloadOf, payloadStart, peerError, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { ChunkBuffers } from "./chunk-buffers.js";
import type { Download } from "./machine/terms.js";

/** Holds a chunk's code and length. */
const PREFIX_BYTES = 11;
/** A `SignedBlock` starts with the offsets of its block and its aggregate. */
const BLOCK_AT = 2 * OFFSET_BYTES;

/** What a payload takes on the wire in frames of 4 KiB or more. */
const usualWireBytes = (payloadBytes: number): number => payloadBytes + (payloadBytes >> 9) + 64;

/** Cuts one response into blocks as it arrives. A transport may reuse its pieces, so each is copied. */
export class ChunkReader {
  readonly #buffers: ChunkBuffers;
  readonly #reserve: (bytes: number) => boolean;
  readonly #prefix = Buffer.alloc(PREFIX_BYTES);
  #buffer: Buffer = this.#prefix;
  #filled = 0;
  #scanner = new ChunkScanner(0, MAX_BLOCK_BYTES, "response");

  /** `reserve` is asked before memory is taken, and ends the reading by refusing. */
  constructor(buffers: ChunkBuffers, reserve: (bytes: number) => boolean) {
    this.#buffers = buffers;
    this.#reserve = reserve;
  }

  /** The blocks that `piece` completes. Throws `DECODE_ERROR`, or the peer's own error. */
  *read(piece: Uint8Array): Generator<Download> {
    for (let at = 0; at < piece.length; ) {
      if (this.#filled === this.#buffer.length && !this.#grow()) return;
      // Little more than the chunk still needs, as what lies past its end is copied again.
      const wanted = usualWireBytes(this.#scanner.missingBytes);
      const step = piece.subarray(at, at + Math.min(wanted, this.#buffer.length - this.#filled));
      copyInto(this.#buffer, this.#filled, step);
      this.#filled += step.length;
      at += step.length;
      const extent = this.#scanner.scan(this.#buffer, this.#filled);
      if (!extent) continue;
      at -= this.#filled - extent.end;
      yield this.#finish(extent);
    }
  }

  /** The stream has ended. One that was dropped reads no differently, so a cut proves no lie. */
  end(): void {
    if (this.#filled > 0)
      throw new VerityError("SOURCE_FAILED", "the response ends inside a chunk");
  }

  #grow(): boolean {
    const full = this.#buffer;
    const bytes = Math.max(usualWireBytes(this.#scanner.missingBytes), 2 * full.length);
    if (!this.#reserve(ChunkBuffers.sizeFor(bytes))) return false;
    this.#buffer = this.#buffers.take(bytes);
    this.#buffer.set(full);
    this.#buffers.give(full);
    return true;
  }

  #finish(extent: ChunkExtent): Download {
    const buffer = this.#buffer;
    this.#buffer = this.#prefix;
    this.#filled = 0;
    this.#scanner = new ChunkScanner(0, MAX_BLOCK_BYTES, "response");
    if (extent.code !== RESPONSE_CODES.SUCCESS)
      throw peerError({ code: extent.code, payload: payloadOf(buffer, extent) });
    const start = payloadStart(buffer, extent, BLOCK_AT + HEADER.stateRoot);
    if (start.length < BLOCK_AT + HEADER.stateRoot || start.readUInt32LE(0) !== BLOCK_AT)
      throw decodeError("a chunk is not a SignedBlock");
    return {
      slot: readUint64(start, BLOCK_AT + HEADER.slot),
      parentRoot: readRoot(start, BLOCK_AT + HEADER.parentRoot),
      hasProof: start.readUInt32LE(OFFSET_BYTES) + OFFSET_BYTES < extent.payloadBytes,
      sizeBytes: buffer.length,
      chunk: buffer.subarray(0, extent.end),
    };
  }
}
