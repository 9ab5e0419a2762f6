import type { Genesis } from "../../../src/index.js";
import {
  attestationOf,
  BlockBuilder,
  type BuiltBlock,
} from "../../../src/main/testing/generate/block-builder.js";
import type { Random } from "../../../src/main/testing/generate/random.js";
import type { PostState } from "../../../src/shared/transition/post-state.js";
import { pick } from "./cases.js";

/** A chain of few blocks that spans days and still finalizes. It needs four validators. */
export class SparseChain {
  readonly blocks: BuiltBlock[] = [];
  readonly #builder: BlockBuilder;
  readonly #random: Random;

  constructor(genesis: Genesis, random: Random) {
    this.#builder = new BlockBuilder(genesis);
    this.#random = random;
  }

  get tip(): PostState {
    return this.blocks.at(-1)?.state ?? this.#builder.genesisState;
  }

  /** With `voting`, the block has a supermajority's vote for its parent. Half the proofs go to segments. */
  build(parent: PostState, slot: number, voting: boolean): BuiltBlock {
    const { block, justified: source } = parent;
    const points = { slot: parent.slot, head: block, target: block, source };
    const votes = voting && parent.slot > 0 ? [attestationOf(points, [true, true, true])] : [];
    const proof = this.#random.bytes(pick(this.#random, [16, 5000]));
    return this.#builder.build(parent, slot, votes, proof);
  }

  /** Three blocks that finalize the first of them, at least `side` squared slots past finality. */
  leap(parent: PostState, side: number): BuiltBlock[] {
    const from = parent.finalized.slot;
    while (from + side ** 2 <= parent.slot) side++;
    // A square and the pronic number after it are neighbours among the justifiable distances.
    const first = this.build(parent, from + side ** 2, false);
    const second = this.build(first.state, from + side * (side + 1), true);
    return [first, second, this.build(second.state, second.slot + 1, true)];
  }

  /** Leaps until the tip has passed `slot`. */
  growTo(slot: number, sides: readonly number[]): this {
    while (this.tip.slot < slot)
      this.blocks.push(...this.leap(this.tip, pick(this.#random, sides)));
    return this;
  }
}
