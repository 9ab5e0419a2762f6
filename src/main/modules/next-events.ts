import { type BlockRef, refOf } from "../../shared/bytes.js";
import type { EncodedEvent } from "../../shared/modules/messages.js";
import type { Cursor } from "../../shared/modules/store/types.js";
import type { ChainFeed, DurableChain } from "../engine/chain/reads/chain-feed.js";
import { startSlotOf } from "./plan-next-action.js";

/** An event, and where the module stands once it has handled it. */
export interface Step {
  readonly event: EncodedEvent;
  readonly cursor: Cursor;
}

interface StepOptions {
  readonly limit: number;
  /** No block from this slot up is applied. */
  readonly endSlot: number | undefined;
  readonly isAutomatic: boolean;
}

/** The finalized checkpoint to report, unless the module has it or it is below the start slot. */
function newFinality(cursor: Cursor, chain: DurableChain): BlockRef | undefined {
  const finalized = refOf(chain.finalized);
  const matters = Math.max(finalized.slot, cursor.finalized.slot) >= startSlotOf(cursor);
  return matters && finalized.root !== cursor.finalized.root ? finalized : undefined;
}

export function isCaughtUp(cursor: Cursor, chain: DurableChain): boolean {
  return cursor.block.root === chain.head.root && !newFinality(cursor, chain);
}

/** The next steps from `cursor` towards `chain`: at most `limit` blocks, and then finality. */
export async function nextEvents(
  feed: ChainFeed,
  cursor: Cursor,
  chain: DurableChain,
  { limit, endSlot = Number.POSITIVE_INFINITY, isAutomatic }: StepOptions,
): Promise<Step[]> {
  const { reverted, applied } = feed.route(cursor.block, chain.head, limit);
  const route = [...reverted, ...applied.filter(({ slot }) => slot < endSlot)];
  // A route that goes below the module's start slot ends there, and the next one is planned anew.
  const belowStart = route.findIndex(({ slot }) => slot < startSlotOf(cursor));
  const blocks = await feed.readBlocks(belowStart < 0 ? route : route.slice(0, belowStart));
  const steps = blocks.map(({ slot, root, header, body, checkpoints }, index): Step => {
    const isRevert = index < reverted.length;
    const type = isRevert ? "block-reverted" : "block-applied";
    // Copied, because posting a view would clone all the memory behind it.
    const bytes = { header: new Uint8Array(header), body: new Uint8Array(body) };
    const block = isRevert ? feed.ancestorAt({ slot, root }, slot - 1) : { slot, root };
    return {
      event: { type, slot, root, ...bytes, ...checkpoints },
      cursor: { ...cursor, block, isAutomatic: isAutomatic && !isRevert },
    };
  });
  const last = steps.at(-1)?.cursor ?? cursor;
  const { block } = last;
  const finalized = newFinality(cursor, chain);
  // A module is told that a block is final only once it has applied that block.
  const isOnChain = feed.ancestorAt(chain.head, block.slot).root === block.root;
  if (finalized && isOnChain && finalized.slot <= block.slot) {
    steps.push({
      event: { type: "finalized", ...finalized },
      cursor: { ...last, finalized },
    });
  }
  return steps;
}
