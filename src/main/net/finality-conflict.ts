import { type Database, type PeerStatus, type Root, ZERO_ROOT } from "../../index.js";

/** A peer's chain does not hold this node's `finalized` block. */
export interface Conflict {
  readonly head: Root;
  readonly finalized: Root;
  /** It does not hold this node's checkpoint either, so fork choice could never follow it. */
  readonly isAtCheckpoint?: boolean;
}

/** A peer that is merely behind on the same chain has none. `known` is its last one, and shortens the search. */
export async function findConflict(
  db: Database,
  { head, finalized: theirs }: PeerStatus,
  known: Conflict | undefined,
): Promise<Conflict | undefined> {
  const { checkpoint, finalized } = db.status();
  const conflict = { head: head.root, finalized: finalized.root };
  // A Status has no chain id, so the finalized blocks are compared to detect another chain.
  const isShared =
    theirs.root !== ZERO_ROOT && theirs.slot >= checkpoint.slot && theirs.slot <= finalized.slot;
  if (isShared && (await db.getHeader(theirs.slot))?.root !== theirs.root)
    return { ...conflict, isAtCheckpoint: theirs.slot === checkpoint.slot };
  if (finalized.slot <= checkpoint.slot || head.slot <= checkpoint.slot) return undefined;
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
