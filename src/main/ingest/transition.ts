import type { Root } from "../../shared/bytes.js";
import { isRejection, type VerityError } from "../../shared/errors.js";
import { splitState } from "../../shared/ssz/state-bytes.js";
import type { DecodedBlock } from "../../shared/tasks/block-record.js";
import { checkSigners, checkSlot, unknownParent } from "../../shared/transition/admission.js";
import { applyBlock } from "../../shared/transition/apply-block.js";
import { History } from "../../shared/transition/history.js";
import { encodeDiff, encodeState, type PostState } from "../../shared/transition/post-state.js";
import type { Chain } from "../chain/chain.js";
import type { Extension, Stateless } from "../chain/writes/checked-block.js";
import { isSnapshotDue } from "../store/schema.js";

/** The transition refused it, but a bad proof comes first in the protocol's order. */
export interface Doomed {
  readonly kind: "doomed";
  readonly block: DecodedBlock;
  readonly error: VerityError;
}

/** A block that has passed all but the checks of its proof and its state root. */
export type StagedBlock = Extension | Stateless | Doomed;

/** Stage 3, the only serial one: each block gets its post-state before its parent's is checked. */
export class Stager {
  readonly #chain: Chain;
  /** The post-states of blocks that are staged but not yet with the writer. */
  readonly #staged = new Map<Root, PostState>();

  constructor(chain: Chain) {
    this.#chain = chain;
  }

  /** Returns a promise only when the parent's state has to be rebuilt first. */
  stage(block: DecodedBlock): StagedBlock | Promise<StagedBlock> {
    const { tree, proofs, states, origin } = this.#chain;
    const need = block.slot <= tree.anchor.slot ? proofs.needOf(block) : "foreign";
    if (need === "wanted") {
      checkSigners(block, origin.validatorCount);
      return { kind: "backfill", block };
    }
    if (need === "expired") return { kind: "expired", block };
    if (need === "held" || this.#staged.has(block.root) || tree.get(block.root))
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
    return this.#chain.postState(parent).then((state) => this.#extend(state, block));
  }

  /** The writer has the block, and the state cache its post-state. */
  forget(root: Root): void {
    this.#staged.delete(root);
  }

  #admit(block: DecodedBlock, parentSlot: number): void {
    checkSlot(block.slot, parentSlot, this.#chain.currentSlot());
    checkSigners(block, this.#chain.origin.validatorCount);
  }

  #extend(parent: PostState, block: DecodedBlock): StagedBlock {
    let state: PostState;
    try {
      state = applyBlock(parent, block);
    } catch (error) {
      if (isRejection(error)) return { kind: "doomed", block, error };
      throw error;
    }
    const diff = encodeDiff(state, block.parentRoot);
    let snapshot: Buffer | undefined;
    if (isSnapshotDue(parent.slot, block.slot)) {
      snapshot = encodeState(
        this.#chain.origin.constants,
        block.header,
        diff,
        state.history.toBytes(),
      );
      // Later histories build on the snapshot's, so that their links never outnumber 1,024.
      const history = History.of(
        splitState(snapshot).historicalBlockHashes,
        state.history.frontier,
      );
      state = { ...state, history };
    }
    this.#staged.set(block.root, state);
    return { kind: "extension", block, state, diff, snapshot };
  }
}
