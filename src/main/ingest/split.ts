import { abortable, ignore } from "../../shared/async.js";
import { copyInto } from "../../shared/bytes.js";
import { asVerityError, VerityError } from "../../shared/errors.js";
import { MAX_BLOCK_BYTES, recordBytes, startRecord } from "../../shared/tasks/block-record.js";
import {
  type ChunkExtent,
  ChunkScanner,
  MAX_CHUNK_WIRE_BYTES,
} from "../../shared/wire/chunk-scanner.js";
import { payloadOf, peerError, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import type { Metrics } from "../telemetry/metrics.js";

/** A stream of bytes in pieces of any size. Each piece is copied before the next is asked for. */
export type ByteSource = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Why and where an import stops. */
export interface Stop {
  readonly error: VerityError;
  /** Of the chunk, in the input. */
  readonly byteOffset: number;
}

export interface PlacedChunk {
  readonly framesStart: number;
  readonly framesEnd: number;
  readonly recordAt: number;
  /** Where the chunk starts and ends in the input. */
  readonly byteOffset: number;
  readonly byteEnd: number;
}

/** Consecutive chunks in one slab: one task for a worker. A `stop` comes after them. */
export interface Parcel {
  readonly slab: Buffer;
  readonly chunks: readonly PlacedChunk[];
  /** No later parcel uses the slab. */
  readonly endsSlab: boolean;
  readonly stop?: Stop;
}

export interface SlabShape {
  /** A slab is handed on once it holds this many bytes or this many blocks. */
  readonly slabBytes: number;
  readonly slabBlocks: number;
}

/** Input is copied in steps, so that little lands past the chunk that fills a slab. */
const COPY_STEP_BYTES = 128 * 1024;
/** A source that pauses this long does not hold up the whole blocks that it has sent. */
const PAUSE_MS = 5;

/** A slab has wire bytes and then block records, each with room to overshoot by a whole chunk. */
const recordsStart = ({ slabBytes }: SlabShape): number =>
  slabBytes + MAX_CHUNK_WIRE_BYTES + 2 * COPY_STEP_BYTES;

export const slabSize = (shape: SlabShape): number =>
  recordsStart(shape) + shape.slabBytes + recordBytes(MAX_BLOCK_BYTES);

class SlabFiller {
  readonly #slab: Buffer;
  readonly #shape: SlabShape;
  readonly #inputOffset: number;
  #scanner = new ChunkScanner(0, MAX_BLOCK_BYTES, "response");
  #chunks: PlacedChunk[] = [];
  #chunkCount = 0;
  #chunkStart = 0;
  #filled = 0;
  #recordAt: number;

  constructor(slab: Buffer, shape: SlabShape, inputOffset: number) {
    this.#slab = slab;
    this.#shape = shape;
    this.#inputOffset = inputOffset;
    this.#recordAt = recordsStart(shape);
  }

  /** In the input: the start of the first chunk that is not whole. */
  get byteOffset(): number {
    return this.#inputOffset + this.#chunkStart;
  }

  get hasChunks(): boolean {
    return this.#chunks.length > 0;
  }

  get isInsideChunk(): boolean {
    return this.#filled > this.#chunkStart;
  }

  get isFull(): boolean {
    const { slabBytes, slabBlocks } = this.#shape;
    const decodedBytes = this.#recordAt - recordsStart(this.#shape);
    return this.#chunkCount >= slabBlocks || Math.max(this.#chunkStart, decodedBytes) >= slabBytes;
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

  takeParcel(stop?: Stop): Parcel {
    const chunks = this.#chunks;
    this.#chunks = [];
    return { slab: this.#slab, chunks, endsSlab: this.isFull, stop };
  }

  #scan(): ChunkExtent | undefined {
    return this.#scanner.scan(this.#slab, this.#filled);
  }

  #place(chunk: ChunkExtent): void {
    const { code, framesStart, end, payloadBytes } = chunk;
    if (code !== RESPONSE_CODES.SUCCESS)
      throw peerError({ code, payload: payloadOf(this.#slab, chunk) });
    const recordAt = this.#recordAt;
    startRecord(this.#slab, recordAt, payloadBytes);
    this.#chunks.push({
      framesStart,
      framesEnd: end,
      recordAt,
      byteOffset: this.byteOffset,
      byteEnd: this.#inputOffset + end,
    });
    this.#recordAt += recordBytes(payloadBytes);
    this.#chunkCount++;
    this.#chunkStart = end;
    this.#scanner = new ChunkScanner(end, MAX_BLOCK_BYTES, "response");
  }
}

function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false);
    const settled = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    promise.then(settled, settled);
  });
}

async function* piecesOf(source: ByteSource): AsyncGenerator<Uint8Array> {
  for await (const piece of source) {
    if (!(piece instanceof Uint8Array))
      throw new VerityError("INVALID_ARGUMENT", `a source must yield bytes, not ${typeof piece}s`);
    if (piece.length > 0) yield piece;
  }
}

export interface SplitContext extends SlabShape {
  readonly signal: AbortSignal;
  readonly metrics: Metrics;
  /** From a peer, a response that ends inside a chunk may be no more than a dropped stream. */
  readonly mayBeCutShort?: boolean;
  takeSlab(): Promise<Buffer>;
}

/** Stage 1: finds the chunks of a response and places them in slabs. It ends with a stop, or none. */
export async function* split(source: ByteSource, context: SplitContext): AsyncGenerator<Parcel> {
  const pieces = piecesOf(source);
  let filler: SlabFiller | undefined;
  let byteOffset = 0;
  try {
    for (;;) {
      const next = abortable(pieces.next(), context.signal);
      if (filler?.hasChunks && !(await settlesWithin(next, PAUSE_MS))) yield filler.takeParcel();
      const { done, value } = await next;
      if (done) break;
      for (let piece = value; piece.length > 0; ) {
        filler ??= new SlabFiller(await context.takeSlab(), context, byteOffset);
        // Once the import has ended, its slabs may belong to another.
        context.signal.throwIfAborted();
        const startedMs = performance.now();
        piece = filler.fill(piece);
        context.metrics.addStageTime("split", performance.now() - startedMs);
        if (!filler.isFull) continue;
        const full: SlabFiller = filler;
        byteOffset = full.byteOffset;
        filler = undefined;
        yield full.takeParcel();
      }
    }
    if (filler?.isInsideChunk) {
      const code = context.mayBeCutShort ? "SOURCE_FAILED" : "DECODE_ERROR";
      throw new VerityError(code, "the response ends inside a chunk");
    }
    if (filler?.hasChunks) yield filler.takeParcel();
  } catch (thrown) {
    const error = asVerityError(thrown, "SOURCE_FAILED", "cannot read the response");
    const stop = { error, byteOffset: filler?.byteOffset ?? byteOffset };
    yield filler?.takeParcel(stop) ?? { slab: Buffer.alloc(0), chunks: [], endsSlab: false, stop };
  } finally {
    // Not awaited: a stalled source would not answer this either.
    pieces.return(undefined).catch(ignore);
  }
}
