import { type BlockRef, type Root, refOf } from "../../shared/bytes.js";
import { decodeError, VerityError } from "../../shared/errors.js";
import { decodeBlock, MAX_BLOCK_BYTES } from "../../shared/tasks/block-record.js";
import { ChunkScanner } from "../../shared/wire/chunk-scanner.js";
import { payloadOf, peerError, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import type { ByteSource } from "../ingest/split.js";

/** Input is copied in steps, so that a piece of any size costs no more than its largest chunk. */
const STEP_BYTES = 128 * 1024;

/** The bytes of a response that have come and are not yet part of a whole chunk. */
class ChunkBuffer {
  #bytes = Buffer.allocUnsafe(STEP_BYTES);
  #start = 0;
  #filled = 0;
  #scanner = new ChunkScanner(0, MAX_BLOCK_BYTES, "response");

  get isInsideChunk(): boolean {
    return this.#filled > this.#start;
  }

  /** Adds at most a step of bytes, and yields the payloads that they complete. */
  *add(step: Uint8Array): Generator<Uint8Array> {
    if (this.#filled + step.length > this.#bytes.length) this.#makeRoom();
    this.#bytes.set(step, this.#filled);
    this.#filled += step.length;
    for (;;) {
      const chunk = this.#scanner.scan(this.#bytes, this.#filled);
      if (!chunk) return;
      const payload = payloadOf(this.#bytes, chunk);
      if (chunk.code !== RESPONSE_CODES.SUCCESS) throw peerError({ code: chunk.code, payload });
      this.#scanFrom(chunk.end);
      yield payload;
    }
  }

  #makeRoom(): void {
    const rest = this.#bytes.subarray(this.#start, this.#filled);
    this.#bytes = Buffer.allocUnsafe(2 * rest.length + STEP_BYTES);
    this.#filled = rest.copy(this.#bytes);
    this.#scanFrom(0);
  }

  #scanFrom(start: number): void {
    this.#start = start;
    this.#scanner = new ChunkScanner(start, MAX_BLOCK_BYTES, "response");
  }
}

/**
 * The SSZ of each block in a BlocksByRoot or BlocksByRange response, as soon as it is whole. After
 * the blocks before it, a fault throws `DECODE_ERROR`, and an error chunk the peer's own code.
 */
export async function* decodeResponse(source: ByteSource): AsyncIterable<Uint8Array> {
  const buffer = new ChunkBuffer();
  for await (const piece of source) {
    if (!(piece instanceof Uint8Array))
      throw new VerityError("INVALID_ARGUMENT", `a source must yield bytes, not ${typeof piece}s`);
    for (let at = 0; at < piece.length; at += STEP_BYTES)
      yield* buffer.add(piece.subarray(at, at + STEP_BYTES));
  }
  if (buffer.isInsideChunk) throw decodeError("the response ends inside a chunk");
}

/**
 * The slot, the root and the parent of a `SignedBlock`, to tell whether it is the block that was
 * asked for and which to ask for next. Throws `DECODE_ERROR`, and checks nothing else.
 */
export function identifyBlock(ssz: Uint8Array): BlockRef & { readonly parentRoot: Root } {
  const block = decodeBlock(ssz);
  return { ...refOf(block), parentRoot: block.parentRoot };
}
