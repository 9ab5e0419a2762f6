import type { LocalChain } from "../../../../src/main/node/sync/local-chain.js";
import type { Failure } from "../../../../src/main/node/sync/types.js";
import type { Random } from "../../../../src/main/testing/generate/random.js";
import type { Root } from "../../../../src/shared/bytes.js";
import { chance, pick } from "../../../reliability/support/cases.js";

export interface Block {
  readonly slot: number;
  readonly root: Root;
  readonly parentRoot: Root;
  readonly flaw?: "wrong state" | "no proof" | "crashes the verifier";
}

/** From genesis up. */
export type Branch = readonly Block[];

export const tipOf = (branch: Branch) => branch.at(-1)!;
export const upTo = (branch: Branch, slot: number) => branch.filter((block) => block.slot <= slot);

/** A chain with forks, and a node that holds some of it. Blocks are names only. */
export class World {
  readonly main: Branch;
  readonly forks: Branch[];
  readonly clockSlot: number;
  readonly anchor: Block;
  readonly finalizedSlot: number;
  readonly blockBytes: number;
  readonly #random: Random;
  readonly #missRate: number;
  readonly #stored = new Map<Root, Block>();
  /** By slot: the blocks of the anchor's history that have no proof yet. */
  readonly #lacking = new Map<number, Block>();
  #head: Block;
  #names = 0;

  constructor(random: Random) {
    this.#random = random;
    this.#missRate = pick(random, [0, 0, 0.1, 0.6, 0.97]);
    this.blockBytes = pick(random, [600, 200_000]);
    const slots = random.integer(20, pick(random, [100, 1500]));
    this.main = this.#grow([{ slot: 0, root: this.newRoot(), parentRoot: "0x" }], slots);
    this.clockSlot = slots + pick(random, [0, 3, 200, 5000]);
    const forkAt = () => upTo(this.main, random.integer(0, slots - 1));
    this.forks = [0, 1, 2].map(() => {
      const trunk = forkAt();
      return this.#grow(trunk, random.integer(tipOf(trunk).slot + 1, slots + 1));
    });
    const ours = chance(random, 0.4) ? this.forks[0]! : forkAt();
    const common = ours.filter((block, at) => block === this.main[at]);
    this.anchor = chance(random, 0.4) ? pick(random, common) : this.main[0]!;
    for (const block of ours) {
      if (block.slot >= this.anchor.slot) this.#stored.set(block.root, block);
      else if (block.slot > 0) this.#lacking.set(block.slot, block);
    }
    this.#head = tipOf(ours);
    // It may lie past the fork, and so have to move back.
    this.finalizedSlot = random.integer(this.anchor.slot, Math.min(this.#head.slot, slots - 1));
  }

  newRoot(): Root {
    return `0x${this.#names++}`;
  }

  holds(root: Root): boolean {
    return this.#stored.has(root);
  }

  get isBackfilled(): boolean {
    return this.#lacking.size === 0;
  }

  /** The node, as a sync sees it. */
  get chain(): LocalChain {
    return {
      checkpointSlot: () => this.anchor.slot,
      clockSlot: () => this.clockSlot,
      headSlot: () => this.#head.slot,
      finalizedSlot: () => this.finalizedSlot,
      highestSlot: () => Number.POSITIVE_INFINITY,
      has: (root) => this.#stored.has(root),
      wantedRootAt: (slot) => this.#lacking.get(slot)?.root,
      backfillRange: () => {
        const to = Math.max(0, ...this.#lacking.keys()) + 1;
        return this.isBackfilled ? undefined : { from: 1, to };
      },
      status: () => ({}) as any,
    };
  }

  /** Whether the block was new, or why it is refused. */
  import(block: Block): boolean | Failure {
    const { slot, root, parentRoot, flaw } = block;
    const failure = (code: Failure["code"]) => ({ code, message: code, slot });
    const isBackfill = slot <= this.anchor.slot;
    const isOurs = isBackfill && this.main.some((ours) => ours.root === root);
    if (this.#stored.has(root) || (isOurs && !this.#lacking.has(slot))) return false;
    if (isBackfill ? !isOurs : !this.#stored.has(parentRoot))
      return failure("UNKNOWN_PARENT_BLOCK");
    if (flaw === "crashes the verifier") return failure("VERIFIER_FAILED");
    if (flaw === "wrong state") return failure("STATE_ROOT_MISMATCH");
    if (isBackfill) return !flaw && this.#lacking.delete(slot);
    if (flaw === "no proof") return failure("INVALID_BLOCK_PROOF");
    this.#stored.set(root, block);
    const mainTip = tipOf(this.main);
    if (block === mainTip || (this.#head !== mainTip && slot > this.#head.slot)) this.#head = block;
    return true;
  }

  #grow(trunk: Branch, lastSlot: number): Branch {
    const branch = [...trunk];
    for (let slot = tipOf(trunk).slot + 1; slot <= lastSlot; slot++) {
      if (slot < lastSlot && chance(this.#random, this.#missRate)) continue;
      branch.push({ slot, root: this.newRoot(), parentRoot: tipOf(branch).root });
    }
    return branch;
  }
}
