import type { BlockRef, Database, Root } from "../../index.js";

/** A peer's head that was found not to descend from one finalized block. */
export interface FinalityConflict {
  readonly head: Root;
  readonly finalized: Root;
}

/**
 * Whether a peer's chain leaves this node's below its finalized block. A peer that is merely behind
 * on the same chain is no conflict. `known` is the last answer for this peer, and shortens the search.
 */
export async function findFinalityConflict(
  db: Database,
  head: BlockRef,
  known: FinalityConflict | undefined,
): Promise<FinalityConflict | undefined> {
  const { anchor, finalized } = db.status();
  if (finalized.slot <= anchor.slot || head.slot <= anchor.slot) return undefined;
  const conflict = { head: head.root, finalized: finalized.root };
  const stillKnown = known?.finalized === finalized.root ? known : undefined;
  let block = await db.getHeader(head.root);
  // A later head is fetched first, and until then the last answer stands.
  if (!block) return head.slot <= finalized.slot ? conflict : stillKnown;
  if (block.canonical) return undefined;
  while (block && !block.canonical && block.slot > finalized.slot) {
    if (block.root === stillKnown?.head) return conflict;
    block = await db.getHeader(block.parentRoot);
  }
  return block?.canonical && block.slot >= finalized.slot ? undefined : conflict;
}
