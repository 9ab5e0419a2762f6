import type { BlockRef } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import type { Manifest } from "../../shared/modules/messages.js";
import type { Cursor } from "../../shared/modules/store/types.js";
import type { ChainFeed } from "../engine/chain/reads/chain-feed.js";
import type { ModuleStatus } from "./status.js";
import type { StoreThread } from "./store-thread.js";

/** The stored blocks do not lead from a module's cursor to the head, or its store has lost writes. */
export class UnreachableHead extends Error {}

/** A module goes on from this cursor, and plans anew before it comes to `endSlot`. */
export interface Advance {
  readonly from: Cursor;
  readonly endSlot?: number;
}

/** What a module does next: undo some blocks, go on, or wait for blocks or states that are on their way. */
export type NextAction = { readonly undoBlocks: number } | Advance | { readonly waits: true };

/** Each undo record holds a cursor, so a cursor names only so many gaps. The log has them all. */
const MAX_SKIPPED_GAPS = 64;

export interface PlanDeps {
  readonly manifest: Manifest;
  readonly feed: ChainFeed;
  readonly store: Pick<StoreThread, "summary" | "cursorBefore">;
}

/** The first slot that a module gets an event for. Genesis has none. */
export const startSlotOf = (cursor: Cursor): number => cursor.startSlot ?? 1;

/** The oldest stored block from which the module can reach the head. */
function oldestSlot(feed: ChainFeed, { gaps }: Manifest): number {
  const { blockRuns, storedFromSlot } = feed.history();
  return Math.max(1, gaps === "skip" ? present(blockRuns[0], "a run").from : storedFromSlot);
}

/** Where a module with a new store stands. */
export function firstCursor(feed: ChainFeed, manifest: Manifest): Cursor {
  const { start } = manifest;
  const { anchor } = feed.history();
  let startSlot = anchor.slot + 1;
  if (start === "oldest") startSlot = oldestSlot(feed, manifest);
  else if (start !== "anchor") startSlot = Math.max(1, start);
  const block = feed.ancestorAt(feed.durable().head, startSlot - 1);
  return { block, finalized: feed.ancestorAt(block, anchor.slot), startSlot };
}

/** Whether a new store's start is still moving back. */
export function isStartOpen({ feed, manifest, store }: PlanDeps): boolean {
  if (manifest.start !== "oldest" || store.summary.cursor) return false;
  const slot = oldestSlot(feed, manifest);
  return slot > 1 && feed.outlook.expectsBlockAt(slot - 1);
}

/** The fields of a status that say which slots a module has gone without. */
export function skippedBy(
  cursor: Cursor | undefined,
): Pick<ModuleStatus, "skipped" | "skippedRanges"> {
  const { skipped, skippedEarlier = [] } = cursor ?? {};
  return skipped ? { skipped, skippedRanges: [...skippedEarlier, skipped] } : {};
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

/** The block of `fromSlot` is not stored. */
function planGap(deps: PlanDeps, cursor: Cursor, fromSlot: number): NextAction {
  const { manifest, feed } = deps;
  const history = feed.history();
  const above = history.blockRuns.find(({ from }) => from > fromSlot);
  const toSlot = present(above, "the newest run").from - 1;
  if (manifest.gaps === "wait") {
    const remedy = 'it goes on once they are backfilled, or without them given gaps = "skip"';
    throw new UnreachableHead(
      `it waits for the blocks of slots ${fromSlot} to ${toSlot}; ${remedy}`,
    );
  }
  if (feed.outlook.expectsBlockAt(toSlot)) return { waits: true };
  const earlier = skippedBy(cursor).skippedRanges?.slice(1 - MAX_SKIPPED_GAPS);
  return planAdvance(deps, {
    ...cursor,
    block: { slot: toSlot, root: history.rootAt(toSlot) },
    skipped: { fromSlot, toSlot },
    ...(earlier && { skippedEarlier: earlier }),
  });
}

/** A block is given with its state, unless that cannot be had. */
function planAdvance(deps: PlanDeps, from: Cursor): NextAction {
  const { feed } = deps;
  const history = feed.history();
  if (from.block.slot >= history.checkpoint.slot) return { from };
  const next = history.blockSlotFrom(from.block.slot + 1);
  const blocks = history.blockRunAt(next);
  if (!blocks) return planGap(deps, from, next);
  const states = history.stateRunAt(next);
  if (states) return { from, endSlot: Math.min(blocks.to, states.to) };
  const isDue = (feed.statesDue()?.from ?? next + 1) <= next;
  const { statesFailure } = feed.outlook;
  if (isDue && statesFailure) throw new UnreachableHead(statesFailure.message);
  const mayBeReached = blocks.from > 1 && feed.outlook.expectsBlockAt(blocks.from - 1);
  return isDue || mayBeReached ? { waits: true } : { from, endSlot: blocks.to };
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
  if (lostWrites && !("undoBlocks" in action)) throw new UnreachableHead(lostWrites.cause);
  return action;
}
