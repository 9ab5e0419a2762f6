import { messageOf } from "../../../shared/errors.js";
import type { Backend } from "../../backend/backend.js";
import { tables } from "../../store/schema.js";
import type { WriteBatch } from "../../store/write-batch.js";
import type { Logger } from "../../telemetry/logger.js";

/** A tombstone frees nothing until compaction meets it; this many slots are about 200 MB. */
const SLOTS_PER_COMPACTION = 1024;

/** Turns a rising cutoff into range tombstones, and those into free disk space. */
export class ProofPruner {
  readonly #backend: Backend;
  readonly #logger: Logger;
  #cutoff: number;
  /** No proof lies below this, so the next tombstone can start here and overlap no other. */
  #deletedBelow: number;
  #compactedBelow: number;
  #compaction: Promise<void> | undefined;

  constructor(backend: Backend, logger: Logger, cutoff: number) {
    this.#backend = backend;
    this.#logger = logger;
    this.#cutoff = this.#deletedBelow = cutoff;
    // Rounded down, so that a process that restarts often still reaches a compaction.
    this.#compactedBelow = cutoff - (cutoff % SLOTS_PER_COMPACTION);
  }

  raise(cutoff: number): void {
    this.#cutoff = Math.max(this.#cutoff, cutoff);
  }

  /** Makes the next tombstone start at slot 0. */
  startOver(): void {
    this.#deletedBelow = 0;
  }

  /** Goes last in its batch, so that it also covers the proofs put there. Returns the cutoff. */
  addTombstone(batch: WriteBatch): number {
    if (this.#cutoff > this.#deletedBelow) batch.deleteProofs(this.#deletedBelow, this.#cutoff);
    this.#deletedBelow = this.#cutoff;
    return this.#cutoff;
  }

  onCommitted(cutoff: number): void {
    if (this.#compaction || cutoff - this.#compactedBelow < SLOTS_PER_COMPACTION) return;
    this.#compactedBelow = cutoff;
    this.#compaction = this.#backend
      .compact(tables.proofs.name)
      .catch((error: unknown) => this.#logger.error(`compaction failed: ${messageOf(error)}`))
      .finally(() => {
        this.#compaction = undefined;
      });
  }

  async idle(): Promise<void> {
    await this.#compaction;
  }
}
