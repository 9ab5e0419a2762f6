import { present } from "../../../../shared/errors.js";
import type { SlotRun, SlotRuns } from "./slot-runs.js";

/**
 * The runs of slots in which every canonical block is stored, and those in which each has its proof.
 * A row that they cover and that is missing is corruption. The newest run of either kind has no
 * end, and above the anchor it covers every branch.
 */
export class HistoryRuns {
  protected readonly anchorSlot: number;
  protected readonly blocks: SlotRuns;
  protected readonly proofs: SlotRuns;

  constructor(anchorSlot: number, blocks: SlotRuns, proofs: SlotRuns) {
    this.anchorSlot = anchorSlot;
    this.blocks = blocks;
    this.proofs = proofs;
  }

  /** The start of the newest run with proofs. */
  get servedFromSlot(): number {
    return present(this.proofs.runs.at(-1), "the newest run").from;
  }

  /** The start of the newest run of blocks, with proofs or without. */
  get storedFromSlot(): number {
    return present(this.blocks.runs.at(-1), "the newest run").from;
  }

  get blockRuns(): readonly SlotRun[] {
    return this.blocks.runs;
  }

  get proofRuns(): readonly SlotRun[] {
    return this.proofs.runs;
  }

  /** Whether the block of this slot has a header and a canonical row. The anchor always has. */
  hasHeader(slot: number): boolean {
    return slot === this.anchorSlot || this.blocks.has(slot);
  }

  hasBody(slot: number): boolean {
    return this.blocks.has(slot);
  }

  /** Genesis has no proof, although a run may start there. */
  hasProof(slot: number): boolean {
    return slot > 0 && this.proofs.has(slot);
  }

  proofRunAt(slot: number): SlotRun | undefined {
    return this.proofs.runAt(slot);
  }
}
