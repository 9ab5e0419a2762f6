// Other clients forward gossip before they check it, and some serve by root what they have not
// accepted. Only a peer's Status shows what it has, so a node without a verifier waits for that.
import { LRUCache } from "lru-cache";
import type { Root } from "../../index.js";
import { sameBytes } from "../../shared/bytes.js";
import { SLOT_MS } from "../../shared/constants.js";
import { UNVOUCHED_BLOCKS } from "../../shared/net/limits.js";

export interface UnvouchedBlock {
  readonly root: Root;
  readonly parentRoot: Root;
  readonly ssz: Uint8Array;
}

const MAX_REMEMBERED_ROOTS = 4096;

/** Keeps blocks back until each is the head that a listed peer reports, or an ancestor of that. */
export class UnvouchedBlocks<Block extends UnvouchedBlock> {
  readonly #held = new LRUCache<Root, Block>({
    max: UNVOUCHED_BLOCKS.entries,
    maxSize: UNVOUCHED_BLOCKS.bytes,
    ttl: UNVOUCHED_BLOCKS.slots * SLOT_MS,
    sizeCalculation: ({ ssz }) => ssz.length,
  });
  readonly #vouchedFor = new LRUCache<Root, true>({ max: MAX_REMEMBERED_ROOTS });
  /** No root covers a proof, so of two copies that differ one is forged. A range brings the real one. */
  readonly #disputed = new LRUCache<Root, true>({ max: MAX_REMEMBERED_ROOTS });

  isVouchedFor(root: Root): boolean {
    return this.#vouchedFor.has(root);
  }

  /** Returns the blocks that may now be imported, oldest first. */
  add(block: Block): Block[] {
    const { root, ssz } = block;
    const earlier = this.#held.get(root);
    if (earlier && !sameBytes(earlier.ssz, ssz)) this.#disputed.set(root, true);
    if (this.#disputed.has(root)) this.#held.delete(root);
    else this.#held.set(root, block);
    return this.isVouchedFor(root) ? this.vouchFor(root) : [];
  }

  /** A listed peer reports `head`. Returns the blocks that may now be imported, oldest first. */
  vouchFor(head: Root): Block[] {
    const released: Block[] = [];
    for (let root: Root | undefined = head; root; ) {
      this.#vouchedFor.set(root, true);
      const block = this.#held.get(root);
      this.#held.delete(root);
      if (block) released.unshift(block);
      root = block?.parentRoot;
    }
    return released;
  }
}
