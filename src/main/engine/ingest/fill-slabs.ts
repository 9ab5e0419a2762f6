// Stage 1. It reads only the headers of frames, and so never touches a proof.
import { abortError, ignore } from "../../../shared/async/promises.js";
import type { BlockRef } from "../../../shared/bytes.js";
import { asVerityError, type VerityError } from "../../../shared/errors.js";
import { MAX_BLOCK_BYTES, recordBytes } from "../../../shared/tasks/slab-block-layout.js";
import type { PooledBuffer } from "../pool/buffer-pool.js";
import type { ChunkSource, ReceivedChunk } from "./response-reader.js";

/** Why and where an import stops. */
export interface ImportStop {
  readonly error: VerityError;
  /** Of the chunk, in the input. */
  readonly byteOffset: number;
  /** The block that it stopped at, if that could be decoded. */
  readonly block?: BlockRef;
}

/** A block, and the place in a slab that it is unpacked to. */
export interface PlacedChunk {
  /** Absent if its SSZ lies in its record already. */
  readonly received?: ReceivedChunk;
  readonly recordAt: number;
  readonly payloadBytes: number;
  /** Where the chunk starts and ends in the input. */
  readonly byteOffset: number;
  readonly byteEnd: number;
}

/** The blocks of one slab: one task for a worker. A `stop` comes after them. */
export interface FilledSlab {
  readonly slab: Buffer;
  readonly chunks: readonly PlacedChunk[];
  readonly stop?: ImportStop;
}

/** How `fillSlabs` gets slabs from the pipeline. */
export interface SlabAllocator {
  /** Aborts when the import has ended, after which its slabs may belong to another. */
  readonly signal: AbortSignal;
  /** Waits for room for one more slab, which is `inPlace` if that is given. It is released once its blocks are written. */
  takeSlab(inPlace: PooledBuffer | undefined): Promise<Buffer>;
  /** Keeps the chunk's buffer until the chunk is unpacked, or the import has ended. */
  retain(chunk: ReceivedChunk): void;
}

export interface SlabShape {
  /** A slab is full once it holds this many bytes or this many blocks. */
  readonly slabBytes: number;
  readonly slabBlocks: number;
}

export const slabSize = ({ slabBytes }: SlabShape): number =>
  slabBytes + recordBytes(MAX_BLOCK_BYTES);

/** A slab that is not full is decoded once its source has been silent for this long. */
const IDLE_MS = 20;
/** It is also decoded once its first block has waited this long. */
const MAX_WAIT_MS = 100;

/** The chunks that have come for the next slab, each with its place there. */
class NextSlab {
  chunks: PlacedChunk[] = [];
  /** In the input: the end of the last chunk. */
  byteOffset = 0;
  /**
   * The buffer that the chunks came in, if it can be their slab: each record then ends before its own
   * chunk starts, and so overwrites only chunks that are unpacked already. That halves the memory that
   * an import moves through the CPU's caches.
   */
  inPlace: PooledBuffer | undefined;
  readonly #shape: SlabShape;
  #recordBytes = 0;
  #startedMs = 0;

  constructor(shape: SlabShape) {
    this.#shape = shape;
  }

  get isFull(): boolean {
    const wireBytes = this.byteOffset - (this.chunks[0]?.byteOffset ?? this.byteOffset);
    return (
      this.chunks.length >= this.#shape.slabBlocks ||
      Math.max(wireBytes, this.#recordBytes) >= this.#shape.slabBytes
    );
  }

  /** What a whole read gives. Waiting for more would hold its buffer while the next one fills. */
  get isNearlyFull(): boolean {
    return this.#recordBytes >= 0.9 * this.#shape.slabBytes;
  }

  /** How much longer the chunks may wait for others. */
  get waitMs(): number {
    return Math.min(IDLE_MS, this.#startedMs + MAX_WAIT_MS - performance.now());
  }

  add(received: ReceivedChunk): void {
    const { payloadBytes, start, end } = received;
    const { byteOffset } = this;
    if (this.chunks.length === 0) {
      this.#startedMs = performance.now();
      this.inPlace = received.hasHeadroom ? received.buffer : undefined;
    }
    const byteEnd = byteOffset + end - start;
    this.chunks.push({ received, recordAt: this.#recordBytes, payloadBytes, byteOffset, byteEnd });
    this.byteOffset = byteEnd;
    this.#recordBytes += recordBytes(payloadBytes);
    if (received.buffer !== this.inPlace || this.#recordBytes > start) this.inPlace = undefined;
  }

  clear(): void {
    this.chunks = [];
    this.#recordBytes = 0;
  }
}

/** Groups a response's chunks into slabs, taking a slab only for chunks that have arrived. */
export async function* fillSlabs(
  source: ChunkSource,
  shape: SlabShape,
  allocator: SlabAllocator,
): AsyncGenerator<FilledSlab> {
  const { signal } = allocator;
  const nextSlab = new NextSlab(shape);
  // One listener in all, since a source may bring one small block at a time.
  let wake: (arrived: boolean) => void = ignore;
  signal.addEventListener("abort", () => wake(false), { once: true });

  /** Returns false if the chunks that have arrived should be decoded first. */
  async function arrives(next: Promise<unknown>): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined;
    const arrived = await new Promise<boolean>((resolve) => {
      const waitMs = nextSlab.chunks.length > 0 ? nextSlab.waitMs : undefined;
      const settled = (): void => resolve(true);
      next.then(settled, settled);
      wake = resolve;
      if (signal.aborted || (waitMs !== undefined && waitMs <= 0)) resolve(false);
      else if (waitMs !== undefined) timer = setTimeout(resolve, waitMs, false);
    });
    clearTimeout(timer);
    if (signal.aborted) throw abortError(signal);
    return arrived;
  }

  async function finishSlab(stop?: ImportStop): Promise<FilledSlab> {
    const { chunks, inPlace } = nextSlab;
    const slab = chunks.length > 0 ? await allocator.takeSlab(inPlace) : Buffer.alloc(0);
    nextSlab.clear();
    return { slab, chunks, stop };
  }

  try {
    for (let stop: ImportStop | undefined; ; ) {
      const next = source.read().catch((thrown: unknown) => {
        const error = asVerityError(thrown, "SOURCE_FAILED", "cannot read the response");
        stop = { error, byteOffset: nextSlab.byteOffset };
        return [];
      });
      while (!(await arrives(next))) yield await finishSlab();
      const chunks = await next;
      if (chunks.length === 0) return yield await finishSlab(stop);
      if (chunks[0]?.hasHeadroom && nextSlab.chunks.length > 0) yield await finishSlab();
      for (const chunk of chunks) {
        allocator.retain(chunk);
        nextSlab.add(chunk);
        if (nextSlab.isFull) yield await finishSlab();
      }
      if (nextSlab.isNearlyFull) yield await finishSlab();
    }
  } catch (thrown) {
    const error = asVerityError(thrown, "SOURCE_FAILED", "cannot take the response in");
    const { byteOffset } = nextSlab.chunks[0] ?? nextSlab;
    yield { slab: Buffer.alloc(0), chunks: [], stop: { error, byteOffset } };
  }
}
