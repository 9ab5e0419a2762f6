import { type BlockRef, type Root, refOf } from "../../shared/bytes.js";
import { present, VerityError } from "../../shared/errors.js";
import type { Cursor } from "../../shared/module-store/lmdb-file.js";
import type { EncodedEvent } from "../../shared/modules/messages.js";
import type { ChainFeed, DurableChain, Route } from "../chain/feed.js";

/** An event, and where the module stands once it has handled it. */
export interface Step {
  readonly event: EncodedEvent;
  readonly cursor: Cursor;
}

export function routeFrom(feed: ChainFeed, from: BlockRef, to: BlockRef, limit: number): Route {
  const route = feed.route(from.root, to.root, limit);
  if (route) return route;
  const cursor = `its cursor, block ${from.root} at slot ${from.slot}`;
  const remedy = "import that block and reload the module, or purge its store";
  throw new VerityError("NOT_FOUND", `the chain store does not know ${cursor}; ${remedy}`);
}

/** A header names its parent by root alone; the first step back from there has the slot too. */
function refTo(feed: ChainFeed, root: Root): BlockRef {
  const route = present(feed.route(root, feed.anchor.root, 1), `the block ${root}`);
  return refOf(route.reverted[0] ?? feed.anchor);
}

function finalizedOf(feed: ChainFeed, chain: DurableChain): BlockRef {
  return refOf(chain.finalized.slot > feed.anchor.slot ? chain.finalized : feed.anchor);
}

export function isLevel(feed: ChainFeed, cursor: Cursor, chain: DurableChain): boolean {
  const sameHead = cursor.block.root === chain.head.root;
  return sameHead && cursor.finalized.root === finalizedOf(feed, chain).root;
}

/** The next steps from `cursor` towards `chain`: at most `limit` blocks, and then finality. */
export async function nextSteps(
  feed: ChainFeed,
  cursor: Cursor,
  chain: DurableChain,
  limit: number,
): Promise<Step[]> {
  const { reverted, applied } = routeFrom(feed, cursor.block, chain.head, limit);
  const blocks = await feed.readBlocks([...reverted, ...applied]);
  const steps = blocks.map(({ slot, root, parentRoot, header, body }, index): Step => {
    const isRevert = index < reverted.length;
    const type = isRevert ? "block-reverted" : "block-applied";
    // Copied, because posting a view would clone all the memory behind it.
    const bytes = { header: new Uint8Array(header), body: new Uint8Array(body) };
    const block = isRevert ? refTo(feed, parentRoot) : { slot, root };
    return { event: { type, slot, root, ...bytes }, cursor: { ...cursor, block } };
  });
  const { block } = steps.at(-1)?.cursor ?? cursor;
  const finalized = finalizedOf(feed, chain);
  // A module hears that a block is final only once it has applied that block.
  const isOnChain = applied.length > 0 || block.root === chain.head.root;
  if (isOnChain && finalized.slot <= block.slot && finalized.root !== cursor.finalized.root) {
    steps.push({ event: { type: "finalized", ...finalized }, cursor: { block, finalized } });
  }
  return steps;
}
