import { asDirectSource, type ByteSource } from "../../shared/byte-source.js";
import { MIB } from "../../shared/constants.js";
import { exactSlot } from "../../shared/errors.js";
import type { Components } from "../chain/database-components.js";
import { fillSlabs, type SlabShape } from "./fill-slabs.js";
import type { ImportStop } from "./filled-slab.js";
import type { ImportFailure, ImportOptions, ImportResult } from "./import-result.js";
import { Pipeline } from "./pipeline.js";
import { type ChunkSource, ResponseReader } from "./response-reader.js";
import {
  type BlockImport,
  type OnOrphan,
  type SingleBlockDeps,
  SingleBlocks,
} from "./single-blocks.js";

export type IngestDeps = SingleBlockDeps &
  SlabShape &
  Pick<Components, "buffers" | "committed" | "logger" | "lookupSlabs">;

/** Larger reads take fewer trips to the thread pool, and smaller ones less memory. */
const READ_BYTES = 2 * MIB;

function failureOf({ error, byteOffset, block }: ImportStop): ImportFailure {
  return {
    code: error.code,
    message: error.message,
    byteOffset,
    ...exactSlot(block?.slot),
    ...(block && { root: block.root }),
  };
}

/** Imports blocks, from a response or one at a time. */
export class Ingest {
  readonly #deps: IngestDeps;
  readonly #singles: SingleBlocks;
  readonly #afterResponse: (() => Promise<void>)[] = [];

  constructor(deps: IngestDeps) {
    this.#deps = deps;
    this.#singles = new SingleBlocks(deps);
  }

  /** `follow` runs after each response, before its result is made. */
  afterResponse(follow: () => Promise<void>): void {
    this.#afterResponse.push(follow);
  }

  importResponse(source: ByteSource, options: ImportOptions): Promise<ImportResult> {
    const reader = new ResponseReader(asDirectSource(source), {
      bufferBytes: READ_BYTES,
      take: (minBytes) => this.#deps.buffers.take(minBytes),
      cutShortCode: "DECODE_ERROR",
    });
    return this.importChunks(reader, { signal: options.signal, onProgress: options.onProgress });
  }

  async importChunks(
    source: ChunkSource,
    { signal, onProgress, isLookup }: ImportOptions & { readonly isLookup?: boolean },
  ): Promise<ImportResult> {
    // A lookup's blocks are not held back to fill a slab. They yield to gossiped ones, which
    // a hung verification therefore cannot delay.
    const deps = isLookup
      ? { ...this.#deps, slabs: this.#deps.lookupSlabs, slabBlocks: 1, slabCount: 1 }
      : this.#deps;
    const priority = isLookup ? "aggregate" : "background";
    const pipeline = new Pipeline(deps, { priority, signal, onProgress });
    const { progress, stop } = await pipeline
      .run((allocator) => fillSlabs(source, deps, allocator))
      .finally(() => source.close());
    for (const follow of this.#afterResponse) await follow();
    const { head } = deps.committed.latest.status;
    const ending = stop ? `, then ${stop.error.code}` : "";
    deps.logger.debug(
      `a response gave ${progress.imported} new and ${progress.backfilled} backfilled blocks${ending}; head ${head.slot}`,
    );
    return { ...progress, head, ...(stop && { failure: failureOf(stop) }) };
  }

  /**
   * Resolves once the block is committed, and throws why it is not. With `isProven`, the verifier has
   * passed these very bytes already.
   */
  importBlock<Orphaned = never>(
    ssz: Uint8Array,
    onOrphan?: OnOrphan<Orphaned>,
    { isProven = false } = {},
  ): Promise<BlockImport | Orphaned> {
    return this.#singles.import(ssz, onOrphan, isProven);
  }
}
