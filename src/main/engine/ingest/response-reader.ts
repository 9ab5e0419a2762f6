import { ignore } from "../../../shared/async/promises.js";
import { copyInto } from "../../../shared/bytes.js";
import { type ErrorCode, requireInteger, VerityError } from "../../../shared/errors.js";
import { MAX_BLOCK_BYTES } from "../../../shared/tasks/slab-block-layout.js";
import type { DirectSource } from "../../../shared/wire/byte-source.js";
import { type ChunkExtent, ChunkScanner } from "../../../shared/wire/chunk-scanner.js";
import { payloadOf, peerError, RESPONSE_CODES } from "../../../shared/wire/chunks.js";
import type { PooledBuffer } from "../pool/buffer-pool.js";

/** Where a block's chunk lies in shared memory. Only its frame headers have been read. */
export interface ReceivedChunk extends ChunkExtent {
  readonly buffer: PooledBuffer;
  /** It is the first in a buffer that has `headroomBytes` free before it, and whose bytes may be overwritten. */
  readonly hasHeadroom?: boolean;
}

/** The chunks of one response, in order. */
export interface ChunkSource {
  /** The next chunks, or none at the end. To use one after the next call, retain its buffer. */
  read(): Promise<readonly ReceivedChunk[]>;
  /** No more is wanted. It may be called during a read, and more than once. */
  close(): void;
}

export interface ResponseReaderOptions {
  /** How much is read at a time. A chunk that needs a larger buffer gets one. */
  readonly bufferBytes: number;
  /** How much is left free at the start of each buffer, so that its chunks can be unpacked within it. */
  readonly headroomBytes?: number;
  take(minBytes: number): PooledBuffer;
  /** The code of the error for a response that ends inside a chunk. */
  readonly cutShortCode: ErrorCode;
}

const scannerFrom = (start: number): ChunkScanner =>
  new ChunkScanner(MAX_BLOCK_BYTES, "response", start);

/** Reads a response into shared buffers. A fault throws after the chunks before it are returned. */
export class ResponseReader implements ChunkSource {
  readonly #source: DirectSource;
  readonly #options: ResponseReaderOptions;
  #buffer: PooledBuffer | undefined;
  #filled = 0;
  #scanner = scannerFrom(0);
  #fault: unknown;
  #isClosed = false;

  constructor(source: DirectSource, options: ResponseReaderOptions) {
    this.#source = source;
    this.#options = options;
  }

  async read(): Promise<ReceivedChunk[]> {
    while (!this.#isClosed) {
      if (this.#fault) throw this.#fault;
      const buffer = this.#bufferWithRoom();
      const count = await this.#fill(buffer);
      if (this.#isClosed) break;
      if (count === 0) {
        if (this.#scanner.isBetweenChunks(buffer.bytes, this.#filled)) break;
        throw new VerityError(this.#options.cutShortCode, "the response ends inside a chunk");
      }
      this.#filled += count;
      const chunks = this.#scan(buffer);
      if (chunks.length > 0) return chunks;
    }
    return [];
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#buffer?.release();
    // What was read is kept, even if closing throws or returns a promise that rejects.
    new Promise((resolve) => resolve(this.#source.close())).catch(ignore);
  }

  /** The source may write until its read settles, even if this reader is closed meanwhile. */
  async #fill(buffer: PooledBuffer): Promise<number> {
    const target = buffer.bytes.subarray(this.#filled);
    buffer.retain();
    try {
      const count = await this.#source.readInto(target);
      return requireInteger("the result of readInto", count, 0, target.length);
    } finally {
      buffer.release();
    }
  }

  /** A chunk must lie in one buffer, so the one that a full buffer ends in moves to the next. */
  #bufferWithRoom(): PooledBuffer {
    const last = this.#buffer;
    if (last && this.#filled < last.bytes.length) return last;
    const unfinished = last?.bytes.subarray(this.#scanner.chunkStart) ?? Buffer.alloc(0);
    // The scanner bounds a chunk, and so how often this can double.
    const { bufferBytes, headroomBytes = 0 } = this.#options;
    const next = this.#options.take(Math.max(bufferBytes, headroomBytes + 2 * unfinished.length));
    copyInto(next.bytes, headroomBytes, unfinished);
    last?.release();
    this.#buffer = next;
    this.#filled = headroomBytes + unfinished.length;
    this.#scanner = scannerFrom(headroomBytes);
    return next;
  }

  #scan(buffer: PooledBuffer): ReceivedChunk[] {
    const chunks: ReceivedChunk[] = [];
    try {
      for (const extent of this.#scanner.chunks(buffer.bytes, this.#filled)) {
        const { code, payloadBytes, start, framesStart, end } = extent;
        if (code !== RESPONSE_CODES.SUCCESS)
          throw peerError({ code, payload: payloadOf(buffer.bytes, extent) });
        const hasHeadroom = start > 0 && start === this.#options.headroomBytes;
        chunks.push({ code, payloadBytes, start, framesStart, end, buffer, hasHeadroom });
      }
    } catch (error) {
      this.#fault = error;
    }
    return chunks;
  }
}
