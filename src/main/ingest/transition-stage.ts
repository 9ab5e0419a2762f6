import { ROOT_BYTES, type Root } from "../../shared/bytes.js";
import { isRejection, type VerityError } from "../../shared/errors.js";
import { proofOf } from "../../shared/ssz/block-bytes.js";
import type { DecodedBlock } from "../../shared/tasks/slab-block-layout.js";
import { applyBlock } from "../../shared/transition/apply-block.js";
import { encodeDiff, type PostState } from "../../shared/transition/post-state.js";
import {
  checkSigners,
  checkSlot,
  unknownParent,
} from "../../shared/transition/pre-transition-checks.js";
import type { Components } from "../chain/database-components.js";
import { isSnapshotDue } from "../chain/state-snapshots.js";
import type { BlockWithoutState, BlockWithState } from "../chain/writes/checked-block.js";

/** The transition refused it, but a bad proof comes first in the protocol's order. */
export interface FailedTransition {
  readonly kind: "rejected";
  readonly block: DecodedBlock;
  readonly error: VerityError;
}

/** A block that has passed all but the checks of its proof and its state root. */
export type StagedBlock = BlockWithState | BlockWithoutState | FailedTransition;

export type TransitionDeps = Pick<
  Components,
  "clock" | "chainInfo" | "forkChoice" | "history" | "states" | "postStateOf"
>;

/** Runs the state transition of each block in order, without waiting for the parent's root check. */
export class TransitionStage {
  readonly #deps: TransitionDeps;
  /** The post-states of blocks that are staged but not yet with the writer. */
  readonly #staged = new Map<Root, PostState>();

  constructor(deps: TransitionDeps) {
    this.#deps = deps;
  }

  /** Returns a promise only when the parent's state has to be rebuilt first. */
  stage(block: DecodedBlock): StagedBlock | Promise<StagedBlock> {
    const { forkChoice, history, states, chainInfo } = this.#deps;
    const { tree } = forkChoice;
    const need = block.slot <= tree.anchor.slot ? history.needOf(block) : "foreign";
    if (need === "wanted") {
      // An empty proof is a peer's way to say that it has none, so the real one is still wanted.
      if (proofOf(block.aggregate).length === 0)
        return { kind: block.root === tree.anchor.root ? "known" : "expired", block };
      checkSigners(block, chainInfo.validatorCount);
      return { kind: "backfill", block };
    }
    if (need === "expired") return { kind: "expired", block };
    // Nearly every new block is above all stored ones, and a large tree is slow to search.
    const isStored = block.slot <= tree.highestSlot && tree.has(block.root);
    if (need === "held" || isStored || this.#staged.has(block.root))
      return { kind: "known", block };

    const { parentRoot } = block;
    const parentState = this.#staged.get(parentRoot) ?? states.cachedPostState(parentRoot);
    if (parentState) {
      this.#admit(block, parentState.slot);
      return this.#extend(parentState, block);
    }
    const parent = tree.get(parentRoot);
    if (!parent) throw unknownParent(parentRoot);
    this.#admit(block, parent.slot);
    return this.#deps.postStateOf(parent).then((state) => this.#extend(state, block));
  }

  /** The writer has the block, and the state cache its post-state. */
  forget(root: Root): void {
    this.#staged.delete(root);
  }

  #admit(block: DecodedBlock, parentSlot: number): void {
    checkSlot(block.slot, parentSlot, this.#deps.clock.slot());
    checkSigners(block, this.#deps.chainInfo.validatorCount);
  }

  #extend(parent: PostState, block: DecodedBlock): StagedBlock {
    let state: PostState;
    try {
      state = applyBlock(parent, block);
    } catch (error) {
      if (isRejection(error)) return { kind: "rejected", block, error };
      throw error;
    }
    const diff = encodeDiff(state, block.parentRoot);
    // The writer makes the snapshot, as only it knows what the blocks ahead of this one finalize.
    const snapshotBytes = isSnapshotDue(parent.slot, block.slot)
      ? block.slot * ROOT_BYTES + this.#deps.chainInfo.constants.validators.length + diff.length
      : 0;
    this.#staged.set(block.root, state);
    return { kind: "extension", block, state, diff, snapshotBytes };
  }
}
