// Stage 5. `chain/writes/` applies the blocks to fork choice, and brings their rows to disk.
import { setImmediate } from "node:timers/promises";
import { abortError, ignore } from "../../../shared/async/promises.js";
import { refOf } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import type { ChainWriter } from "../chain/writes/chain-writer.js";
import type { Commit } from "../chain/writes/commit-queue.js";
import type { CheckedBatch } from "./check-stage.js";
import type { ImportStop } from "./fill-slabs.js";
import { type ImportProgress, NO_PROGRESS } from "./import-result.js";

interface CommitOptions {
  readonly signal: AbortSignal;
  /** A live block does not wait for a full group to be sealed. */
  readonly isLive: boolean;
  /** How long a commit may wait for the next batch to share it. */
  readonly delayMs: number;
  onCommitted(progress: ImportProgress): void;
  /** A write or an fsync has failed, and the writer has stopped. */
  onFailure(error: unknown): void;
}

/** Hands blocks to the writer. It does not wait for their commit, so several batches share one. */
export class CommitStage {
  readonly #writer: ChainWriter;
  readonly #options: CommitOptions;
  /** Counts the blocks that the writer has taken, committed or not. */
  #added = NO_PROGRESS;
  #lastCommit: Commit | undefined;
  #copied: Promise<void> = Promise.resolve();

  constructor(writer: ChainWriter, options: CommitOptions) {
    this.#writer = writer;
    this.#options = options;
  }

  /** Resolves once the writer has no more use for the memory of the blocks so far. */
  get copied(): Promise<void> {
    return this.#copied;
  }

  /** Returns why the import must stop here, if it must. */
  async add(batch: CheckedBatch): Promise<ImportStop | undefined> {
    const { signal, isLive } = this.#options;
    for (let next = 0; ; await setImmediate()) {
      if (!isLive && this.#writer.isFull) await this.#writer.commitNow().sealed;
      if (signal.aborted) return { error: abortError(signal), byteOffset: this.#added.bytes };
      if (next < batch.blocks.length) next += this.#addFrom(batch, next);
      if (next === batch.blocks.length) return batch.stop;
    }
  }

  /** Resolves once every block that was added is committed. */
  async finish(): Promise<ImportProgress> {
    this.#writer.commitNow();
    await this.#lastCommit?.committed;
    return this.#added;
  }

  /** Adds as many blocks as the writer takes in one turn, and returns their number. */
  #addFrom({ blocks, chunks }: CheckedBatch, first: number): number {
    const { delayMs, onCommitted, onFailure } = this.#options;
    const { outcomes, copied } = this.#writer.addBlocks(blocks.slice(first), delayMs);
    this.#copied = Promise.allSettled([this.#copied, copied]).then(ignore);
    const end = first + outcomes.length;
    const progress = {
      ...this.#added,
      bytes: present(chunks[end - 1], "the block's chunk").byteEnd,
      last: refOf(present(blocks[end - 1], "a block").block),
    };
    for (const outcome of outcomes) progress[outcome]++;
    this.#added = progress;
    this.#lastCommit = this.#writer.last;
    this.#lastCommit.committed.then(() => onCommitted(progress), onFailure);
    return outcomes.length;
  }
}
