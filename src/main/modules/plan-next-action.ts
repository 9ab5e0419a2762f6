import type { BlockRef } from "../../shared/bytes.js";
import type { Manifest } from "../../shared/modules/messages.js";
import type { Cursor } from "../../shared/modules/store/types.js";
import type { ChainFeed } from "../engine/chain/reads/chain-feed.js";
import type { StoreThread } from "./store-thread.js";

/** The stored blocks do not lead from a module's cursor to the head, or its store has lost writes. */
export class UnreachableHead extends Error {}

/** What a module does next: undo some blocks, or continue from a cursor. */
export type NextAction = { readonly undoBlocks: number } | { readonly from: Cursor };

export interface PlanDeps {
  readonly manifest: Manifest;
  readonly feed: ChainFeed;
  readonly store: Pick<StoreThread, "summary" | "cursorBefore">;
}

/** The first slot that a module gets an event for. Genesis has none. */
export const startSlotOf = (cursor: Cursor): number => cursor.startSlot ?? 1;

/** Where a module with a new store stands. */
export function firstCursor(feed: ChainFeed, { start }: Manifest): Cursor {
  let startSlot = feed.anchor.slot + 1;
  if (start === "oldest") startSlot = feed.storedFromSlot();
  else if (start !== "anchor") startSlot = Math.max(1, start);
  const block = feed.ancestorAt(feed.durable().head, startSlot - 1);
  return { block, finalized: feed.ancestorAt(block, feed.anchor.slot), startSlot };
}

/** Whether the module has applied a block that is not the head or one of its ancestors. */
export function isOnOtherBranch(feed: ChainFeed, cursor: Cursor, head: BlockRef): boolean {
  const { slot, root } = cursor.block;
  return slot >= startSlotOf(cursor) && feed.ancestorAt(head, slot).root !== root;
}

/** How many blocks to undo, if the records reach back to the head's ancestry. */
async function undoDepth({ feed, store }: PlanDeps, head: BlockRef): Promise<number | undefined> {
  const records = store.summary.undo?.count ?? 0;
  if (records === 0 || isOnOtherBranch(feed, await store.cursorBefore(records), head))
    return undefined;
  let blocks = 1;
  while (isOnOtherBranch(feed, await store.cursorBefore(blocks), head)) blocks++;
  // A cursor below its start slot never counts as on another branch, even if it is from another
  // chain.
  return feed.knows((await store.cursorBefore(blocks)).block) ? blocks : undefined;
}

async function planRevert(deps: PlanDeps, from: Cursor, head: BlockRef): Promise<NextAction> {
  const { manifest, feed, store } = deps;
  const isKnown = feed.knows(from.block);
  if (manifest.reverts === "manual" && isKnown) return { from };
  // An unknown block above the head may be one that a new datadir has yet to import.
  if (manifest.reverts === "automatic" && (isKnown || from.block.slot <= head.slot)) {
    const undoBlocks = await undoDepth(deps, head);
    if (undoBlocks !== undefined) return { undoBlocks };
  }
  // Unless the manifest chooses, a block is reverted in the way that it was applied.
  if (manifest.isRevertsDefault && isKnown) {
    const records = store.summary.undo?.count ?? 0;
    const oldest = records > 0 ? await store.cursorBefore(records) : from;
    if (!oldest.isAutomatic) return records > 0 ? { undoBlocks: records } : { from };
  }
  const cursor = `its cursor, block ${from.block.root} at slot ${from.block.slot}`;
  throw new UnreachableHead(
    isKnown
      ? `a reorg left ${cursor}, and goes deeper than its ${store.summary.undo?.count ?? 0} undo records; purge its store to rebuild it`
      : `the chain store does not know ${cursor}; import that block, or purge its store`,
  );
}

function planAdvance({ manifest, feed }: PlanDeps, from: Cursor): NextAction {
  if (from.block.slot >= feed.anchor.slot) return { from };
  const toSlot = feed.storedFromSlot() - 1;
  if (from.block.slot >= toSlot) return { from };
  const fromSlot = Math.max(from.block.slot + 1, startSlotOf(from));
  if (manifest.gaps === "skip") {
    const block = feed.ancestorAt(feed.anchor, toSlot);
    return { from: { ...from, block, skipped: { fromSlot, toSlot } } };
  }
  const remedy = 'it goes on once they are backfilled, or without them given gaps = "skip"';
  throw new UnreachableHead(`it waits for the blocks of slots ${fromSlot} to ${toSlot}; ${remedy}`);
}

async function planMove(deps: PlanDeps, cursor: Cursor, head: BlockRef): Promise<NextAction> {
  const { feed } = deps;
  if (isOnOtherBranch(feed, cursor, head)) return planRevert(deps, cursor, head);
  const startSlot = startSlotOf(cursor);
  // Below its start slot, a module's cursor follows the head and no events are sent.
  const block = cursor.block.slot < startSlot ? feed.ancestorAt(head, startSlot - 1) : cursor.block;
  return planAdvance(deps, { ...cursor, block });
}

/** Throws `UnreachableHead` if the cursor cannot reach the head. */
export async function planNextAction(
  deps: PlanDeps,
  cursor: Cursor,
  head: BlockRef,
): Promise<NextAction> {
  const action = await planMove(deps, cursor, head);
  const { lostWrites } = deps.store.summary;
  // An undo may remove the block whose writes are lost. Any other step would build on it.
  if (lostWrites && "from" in action) throw new UnreachableHead(lostWrites.cause);
  return action;
}
