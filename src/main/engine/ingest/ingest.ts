import { exactSlot } from "../../../shared/errors.js";
import type { Logger } from "../../../shared/telemetry.js";
import { asDirectSource, type ByteSource } from "../../../shared/wire/byte-source.js";
import type { CommittedChain } from "../chain/reads/committed-chain.js";
import type { BufferPool } from "../pool/buffer-pool.js";
import type { SlabPool } from "../pool/slab-pool.js";
import { fillSlabs, type ImportStop, type SlabShape } from "./fill-slabs.js";
import type { ImportFailure, ImportOptions, ImportResult } from "./import-result.js";
import type { Pipeline, PipelineOptions } from "./pipeline.js";
import { type ChunkSource, ResponseReader } from "./response-reader.js";

export interface IngestDeps {
  readonly pipeline: Pipeline;
  readonly buffers: BufferPool;
  readonly slabs: SlabPool;
  readonly slabShape: SlabShape;
  /** For blocks that are fetched by root, which must not wait for a slab that a range holds. */
  readonly lookupSlabs: SlabPool;
  readonly committed: CommittedChain;
  readonly logger: Logger;
}

interface ChunkImportOptions extends ImportOptions {
  readonly isLookup?: boolean;
  /** None by default, as a sync holds the memory of its downloads until their commit. */
  readonly commitDelayMs?: number;
  readonly passesOverOldBranches?: boolean;
}

/** By default that leaves 512 KiB: room for two real blocks, and little enough to stay in the CPU's cache. */
const HEADROOM_DIVISOR = 32;
/** A commit costs two syncs and as much CPU as twenty blocks, so the slabs of a fast source share one. */
const COMMIT_DELAY_MS = 60;

function failureOf({ error, byteOffset, block }: ImportStop): ImportFailure {
  return {
    code: error.code,
    message: error.message,
    byteOffset,
    ...exactSlot(block?.slot),
    ...(block && { root: block.root }),
  };
}

/** Imports the blocks of a response. `SingleBlocks` does the same for a live block. */
export class Ingest {
  readonly #deps: IngestDeps;
  readonly #afterResponse: (() => Promise<void>)[] = [];

  constructor(deps: IngestDeps) {
    this.#deps = deps;
  }

  /** `follow` runs after each response, before its result is made. Gossip imports its waiting blocks then. */
  afterResponse(follow: () => Promise<void>): void {
    this.#afterResponse.push(follow);
  }

  /** Runs what is to follow a response. A move to a checkpoint also brings a block that others may wait for. */
  async followUp(): Promise<void> {
    for (const follow of this.#afterResponse) await follow();
  }

  importResponse(source: ByteSource, options: ImportOptions): Promise<ImportResult> {
    const { slabBytes } = this.#deps.slabShape;
    const reader = new ResponseReader(asDirectSource(source), {
      bufferBytes: slabBytes,
      headroomBytes: Math.floor(slabBytes / HEADROOM_DIVISOR),
      take: (minBytes) => this.#deps.buffers.take(minBytes),
      cutShortCode: "DECODE_ERROR",
    });
    const { signal, onProgress } = options;
    return this.importChunks(reader, {
      signal,
      onProgress,
      commitDelayMs: COMMIT_DELAY_MS,
      passesOverOldBranches: true,
    });
  }

  async importChunks(
    source: ChunkSource,
    { signal, onProgress, isLookup, commitDelayMs, passesOverOldBranches }: ChunkImportOptions,
  ): Promise<ImportResult> {
    const { pipeline, slabs, slabShape, lookupSlabs, committed, logger } = this.#deps;
    // A lookup's blocks are not held back to fill a slab. They share the aggregates' queue for
    // workers, behind gossiped blocks, which a hung verification therefore cannot delay.
    const shape = isLookup ? { ...slabShape, slabBlocks: 1 } : slabShape;
    const options: PipelineOptions = isLookup
      ? { priority: "aggregate", slabs: lookupSlabs, slabsAhead: 1 }
      : {
          priority: "background",
          slabs,
          slabsAhead: slabs.count,
          commitDelayMs,
          passesOverOldBranches,
        };
    const { progress, stop } = await pipeline
      .run((allocator) => fillSlabs(source, shape, allocator), { ...options, signal, onProgress })
      .finally(() => source.close());
    await this.followUp();
    const { head } = committed.latest.status;
    const ending = stop ? `, then ${stop.error.code}` : "";
    logger.debug(
      `a response gave ${progress.imported} new and ${progress.backfilled} backfilled blocks${ending}; head ${head.slot}`,
    );
    return { ...progress, head, ...(stop && { failure: failureOf(stop) }) };
  }
}
