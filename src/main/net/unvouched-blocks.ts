// Other clients forward gossip before they check it, and some serve by root what they have not
// accepted. Only a peer's Status shows what it has, so a node without a verifier waits for that.
import { LRUCache } from "lru-cache";
import type { Root } from "../../index.js";
import { sameBytes } from "../../shared/bytes.js";
import { UNVOUCHED_BLOCKS } from "../../shared/net/limits.js";
import type { Message } from "./peer-record.js";

export interface HeldBlock extends Message {
  readonly parentRoot: Root;
  /** Set when gossipsub no longer waits for the verdict, and so will not forward the block. */
  isLate?: boolean;
  /** No root covers a proof, so of two copies that differ one is forged. A range brings the real one. */
  isDisputed?: boolean;
  isAccepted?: Promise<boolean>;
}

/** Keeps blocks back until each is the head that a listed peer reports, or an ancestor of that. */
export class UnvouchedBlocks extends LRUCache<Root, HeldBlock> {
  constructor() {
    super({ ...UNVOUCHED_BLOCKS, sizeCalculation: ({ ssz }) => ssz.length });
  }

  hold(root: Root, block: HeldBlock): void {
    const earlier = this.get(root);
    block.isDisputed = earlier && (earlier.isDisputed || !sameBytes(earlier.ssz, block.ssz));
    this.set(root, block);
  }

  /** A listed peer reports `head`. Returns the blocks that may now be imported, oldest first. */
  vouchFor(head: Root): HeldBlock[] {
    const block = this.get(head);
    if (!block || block.isDisputed) return [];
    this.delete(head);
    return [...this.vouchFor(block.parentRoot), block];
  }
}
