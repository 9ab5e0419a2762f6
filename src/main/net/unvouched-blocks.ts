// Other clients forward gossip before they check it, and some serve by root what they have not
// accepted. Only a peer's Status shows what it has, so a node without a verifier waits for that.
import { LRUCache } from "lru-cache";
import { identifyBlock, type Root } from "../../index.js";
import { sameBytes } from "../../shared/bytes.js";
import type { BlockIdentity } from "../../shared/merkle/block-roots.js";
import { UNVOUCHED_BLOCKS } from "../../shared/net/limits.js";
import type { Message } from "./peer-record.js";

export interface BlockMessage extends Message, BlockIdentity {
  /** Whether gossipsub waits for the verdict, and will forward the block if it is accepted. */
  isAwaited: boolean;
  isAccepted?: Promise<boolean>;
}

/** The block in a message, if it is one and decodes. */
export function blockIn(message: Message): BlockMessage | undefined {
  try {
    if (message.kind === "block")
      return { ...message, ...identifyBlock(message.ssz), isAwaited: true };
  } catch {
    // The database names the fault.
  }
  return undefined;
}

/** Keeps blocks back until each is the head that a listed peer reports, or an ancestor of that. */
export class UnvouchedBlocks {
  readonly vouchedFor = new LRUCache<Root, true>({ max: 4096 });
  readonly #held = new LRUCache<Root, BlockMessage>(UNVOUCHED_BLOCKS);
  /** No root covers a proof, so of two copies that differ one is forged. A range brings the real one. */
  readonly #disputed = new LRUCache<Root, true>({ max: 4096 });

  /** Returns the blocks that may now be imported, oldest first. */
  add(block: BlockMessage): BlockMessage[] {
    const { root, ssz } = block;
    if (!sameBytes(this.#held.get(root)?.ssz ?? ssz, ssz)) this.#disputed.set(root, true);
    if (this.#disputed.has(root)) this.#held.delete(root);
    else this.#held.set(root, block, { size: ssz.length });
    return this.vouchedFor.has(root) ? this.vouchFor(root) : [];
  }

  /** A listed peer reports `head`. Returns the blocks that may now be imported, oldest first. */
  vouchFor(head: Root): BlockMessage[] {
    const block = this.#held.get(head);
    this.#held.delete(head);
    this.vouchedFor.set(head, true);
    return block ? [...this.vouchFor(block.parentRoot), block] : [];
  }
}
