import { LRUCache } from "lru-cache";
import { copyOf, type Root, sameBytes } from "../../shared/bytes.js";
import { MIB } from "../../shared/constants.js";
import type { DecodedBlock } from "../../shared/tasks/block-record.js";
import type { PoolLimit } from "../fork-choice/vote-pools.js";

export const DEFAULT_WAITING_POOL: PoolLimit = { entries: 256, bytes: 32 * MIB };

interface WaitingBlock {
  readonly root: Root;
  readonly parentRoot: Root;
  readonly ssz: Buffer;
}

/**
 * Blocks whose parent has not arrived. Their proofs are not verified yet, so one root may wait
 * with several: a forged copy must not shut out the real block.
 */
export class WaitingBlocks {
  readonly #blocks: LRUCache<WaitingBlock, WaitingBlock>;

  constructor({ entries, bytes }: PoolLimit) {
    this.#blocks = new LRUCache({
      max: entries,
      maxSize: bytes,
      sizeCalculation: ({ ssz }) => ssz.length,
    });
  }

  get size(): number {
    return this.#blocks.size;
  }

  /** Whether the block fits at all, were the pool empty. */
  canHold({ ssz }: DecodedBlock): boolean {
    return ssz.length <= this.#blocks.maxSize;
  }

  /** Copies the block out of its slab. Returns the root to ask for: its oldest missing ancestor. */
  add({ root, parentRoot, ssz }: DecodedBlock): Root {
    if (!this.#blocks.find((waiting) => waiting.root === root && sameBytes(waiting.ssz, ssz))) {
      const block = { root, parentRoot, ssz: copyOf(ssz) };
      this.#blocks.set(block, block);
    }
    const parents = this.#parents();
    let missing = parentRoot;
    for (let older = parents.get(missing); older; older = parents.get(missing)) missing = older;
    return missing;
  }

  missingRoots(): Root[] {
    const parents = this.#parents();
    return [...new Set(parents.values())].filter((root) => !parents.has(root));
  }

  /** Removes and returns the oldest block whose parent has come. */
  takeReady(isStored: (root: Root) => boolean): Buffer | undefined {
    for (const block of [...this.#blocks.values()].reverse()) {
      if (!isStored(block.parentRoot)) continue;
      this.#blocks.delete(block);
      return block.ssz;
    }
    return undefined;
  }

  #parents(): Map<Root, Root> {
    return new Map([...this.#blocks.values()].map(({ root, parentRoot }) => [root, parentRoot]));
  }
}
