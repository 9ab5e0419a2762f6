import { pageEnd } from "../../shared/aligned-memory.js";
import { copyInto, copyOf } from "../../shared/bytes.js";
import { MIB } from "../../shared/constants.js";
import { MAX_BLOCK_BYTES, recordBytes } from "../../shared/tasks/block-record.js";
import {
  type ChunkExtent,
  ChunkScanner,
  MAX_CHUNK_WIRE_BYTES,
} from "../../shared/wire/chunk-scanner.js";
import { payloadOf, peerError, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import type { Parcel, PlacedChunk, Stop } from "./parcel.js";

export interface SlabShape {
  /** A slab is handed on once it holds this many bytes or this many blocks. */
  readonly slabBytes: number;
  readonly slabBlocks: number;
}

/** Input is copied in steps, so that little lands past the chunk that fills a slab. */
const COPY_STEP_BYTES = 128 * 1024;

/**
 * A worker unpacks the chunks in order, so their records can follow behind them through the same
 * memory. The wire bytes start this far in, which is more than a real block and its record's head.
 */
const WIRE_START = MIB;

/** A record that would catch up with the wire bytes goes past them, where few pages are ever touched. */
const overflowStart = ({ slabBytes }: SlabShape): number =>
  pageEnd(WIRE_START + slabBytes + MAX_CHUNK_WIRE_BYTES + 2 * COPY_STEP_BYTES);

export const slabSize = (shape: SlabShape): number =>
  overflowStart(shape) + shape.slabBytes + recordBytes(MAX_BLOCK_BYTES);

const scannerAt = (start: number): ChunkScanner =>
  new ChunkScanner(start, MAX_BLOCK_BYTES, "response");

/** Copies a response into one slab, and finds its chunks there. */
export class SlabFiller {
  readonly #slab: Buffer;
  readonly #shape: SlabShape;
  readonly #inputOffset: number;
  readonly #chunks: PlacedChunk[] = [];
  #scanner = scannerAt(WIRE_START);
  #chunkStart = WIRE_START;
  #filled = WIRE_START;
  #recordBytes = 0;
  #overflowBytes = 0;

  constructor(slab: Buffer, shape: SlabShape, inputOffset: number) {
    this.#slab = slab;
    this.#shape = shape;
    this.#inputOffset = inputOffset - WIRE_START;
  }

  /** In the input: the start of the first chunk that is not whole. */
  get byteOffset(): number {
    return this.#inputOffset + this.#chunkStart;
  }

  get isFull(): boolean {
    const { slabBytes, slabBlocks } = this.#shape;
    const decodedBytes = this.#recordBytes + this.#overflowBytes;
    return (
      this.#chunks.length >= slabBlocks ||
      Math.max(this.#chunkStart - WIRE_START, decodedBytes) >= slabBytes
    );
  }

  /** Takes from `piece` until it ends or the slab is full, and returns the rest. */
  fill(piece: Uint8Array): Uint8Array {
    for (let at = 0; at < piece.length; ) {
      const step = piece.subarray(at, at + COPY_STEP_BYTES);
      copyInto(this.#slab, this.#filled, step);
      this.#filled += step.length;
      at += step.length;
      for (let chunk = this.#scan(); chunk; chunk = this.#scan()) {
        this.#place(chunk);
        if (this.isFull) return piece.subarray(at - (this.#filled - chunk.end));
      }
    }
    return piece.subarray(piece.length);
  }

  /** A copy of the chunk that the input has so far ended in, if any. */
  unfinished(): UnfinishedChunk | undefined {
    const bytes = this.#slab.subarray(this.#chunkStart, this.#filled);
    return bytes.length > 0 ? new UnfinishedChunk(bytes) : undefined;
  }

  parcel(stop?: Stop): Parcel {
    return { slab: this.#slab, chunks: this.#chunks, stop };
  }

  #scan(): ChunkExtent | undefined {
    return this.#scanner.scan(this.#slab, this.#filled);
  }

  #roomFor(sizeBytes: number): number {
    if (this.#recordBytes + sizeBytes <= this.#chunkStart) {
      this.#recordBytes += sizeBytes;
      return this.#recordBytes - sizeBytes;
    }
    this.#overflowBytes += sizeBytes;
    return overflowStart(this.#shape) + this.#overflowBytes - sizeBytes;
  }

  #place(chunk: ChunkExtent): void {
    const { code, framesStart, end, payloadBytes } = chunk;
    if (code !== RESPONSE_CODES.SUCCESS)
      throw peerError({ code, payload: payloadOf(this.#slab, chunk) });
    this.#chunks.push({
      framesStart,
      framesEnd: end,
      recordAt: this.#roomFor(recordBytes(payloadBytes)),
      payloadBytes,
      byteOffset: this.byteOffset,
      byteEnd: this.#inputOffset + end,
    });
    this.#chunkStart = end;
    this.#scanner = scannerAt(end);
  }
}

/** A chunk from a slow source, gathered outside the slabs until it is whole. */
export class UnfinishedChunk {
  readonly #scanner = scannerAt(0);
  #bytes: Buffer;
  #filled: number;

  constructor(start: Buffer) {
    this.#bytes = copyOf(start);
    this.#filled = start.length;
  }

  /** Once `piece` completes the chunk: that, and the rest of the piece. */
  add(piece: Uint8Array): Uint8Array[] | undefined {
    for (let at = 0; at < piece.length; ) {
      const step = piece.subarray(at, at + COPY_STEP_BYTES);
      const filled = this.#filled + step.length;
      if (filled > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], 2 * filled);
      this.#bytes.set(step, this.#filled);
      this.#filled = filled;
      at += step.length;
      const chunk = this.#scanner.scan(this.#bytes, filled);
      if (chunk)
        return [this.#bytes.subarray(0, chunk.end), piece.subarray(at - (filled - chunk.end))];
    }
    return undefined;
  }
}
