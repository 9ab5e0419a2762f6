import pLimit from "p-limit";
import { type BlockRef, refOf } from "../../shared/bytes.js";
import { hasCode, present, type VerityError } from "../../shared/errors.js";
import {
  type DecodedBlock,
  decodeBlockInto,
  MAX_BLOCK_BYTES,
  recordBytes,
} from "../../shared/tasks/block-record.js";
import type { BlockOutcome } from "../chain/writes/checked-block.js";
import { check } from "./check.js";
import type { ImportResult } from "./import-result.js";
import { Pipeline, type PipelineOptions, type PipelineParts } from "./pipeline.js";
import type { ByteSource } from "./split.js";
import { Stager } from "./transition.js";

export type BlockImport = BlockRef & { readonly status: BlockOutcome };

/** The way into the chain for blocks, be they a response or a single one. */
export class Ingest {
  readonly #parts: PipelineParts;
  readonly #afterResponse: (() => Promise<void>)[] = [];
  readonly #inTurn = pLimit(1);
  readonly #slab = Buffer.from(new SharedArrayBuffer(recordBytes(MAX_BLOCK_BYTES)));

  constructor(parts: PipelineParts) {
    this.#parts = parts;
  }

  /** `follow` runs after each response, before its result is made. */
  afterResponse(follow: () => Promise<void>): void {
    this.#afterResponse.push(follow);
  }

  async importResponse(source: ByteSource, options: PipelineOptions): Promise<ImportResult> {
    const result = await new Pipeline(this.#parts, options).run(source);
    for (const follow of this.#afterResponse) await follow();
    return { ...result, head: this.#parts.committed.latest.status.head };
  }

  /**
   * Resolves once the block is committed, and throws why it is not. If its parent is unknown,
   * `onOrphan` decides the result instead; the block's bytes are lent to it for the call.
   */
  importBlock<Orphaned = never>(
    ssz: Uint8Array,
    onOrphan?: (block: DecodedBlock, error: VerityError) => Orphaned,
    { isProven = false } = {},
  ): Promise<BlockImport | Orphaned> {
    return this.#inTurn(async () => {
      const block = decodeBlockInto(this.#slab, ssz);
      try {
        return { ...refOf(block), status: await this.#store(block, isProven) };
      } catch (error) {
        if (!onOrphan || !hasCode(error, "UNKNOWN_PARENT_BLOCK")) throw error;
        return onOrphan(block, error as VerityError);
      }
    });
  }

  async #store(block: DecodedBlock, isProven: boolean): Promise<BlockOutcome> {
    const { writer, pool, metrics } = this.#parts;
    const startedMs = performance.now();
    const staged = await new Stager(this.#parts).stage(block);
    if (staged.kind === "extension")
      metrics.observeEach("transitionSeconds", 1, performance.now() - startedMs);
    const { passed, error } = await check([staged], {
      checkRoots: (task) => pool.runHere("checkRoots", task),
      verifyBlock:
        pool.verifies && !isProven ? (task) => pool.run("verifyBlock", task, "block") : undefined,
    });
    if (error) throw error;
    const [outcome] = writer.addBlocks(passed);
    await writer.last.committed;
    return present(outcome, "the block's outcome");
  }
}
