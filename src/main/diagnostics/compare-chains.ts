import { type BlockRef, fromHex, ROOT_BYTES, readRoot, ZERO_ROOT } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import { splitState } from "../../shared/ssz/state-bytes.js";
import type { ChainReader } from "../engine/chain/reads/committed-chain.js";

/** One of two chains, from where they part. */
export interface ChainSide {
  /** Its first block that the other lacks, or `null` if it ends at the shared block. */
  readonly next: BlockRef | null;
  /** Its last block. */
  readonly head: BlockRef;
}

/** Where the canonical chains of two databases part. */
export interface ChainComparison {
  /** Whether they have the same head. */
  readonly same: boolean;
  /** The last block on both, or `null` if they have another genesis. */
  readonly shared: BlockRef | null;
  /** The database that was asked. */
  readonly a: ChainSide;
  /** The other one. */
  readonly b: ChainSide;
}

/** The root of each slot up to the head's. The state's history also covers slots before a checkpoint. */
async function rootsBySlot(chain: ChainReader): Promise<Buffer> {
  const { ssz, blockRoot } = present(await chain.getState("head"), "the head's state");
  return Buffer.concat([splitState(ssz).historicalBlockHashes, fromHex(blockRoot)]);
}

const blockAt = (roots: Buffer, slot: number): BlockRef => ({
  slot,
  root: readRoot(roots, slot * ROOT_BYTES),
});

/** The first block from `slot` on, going up or down. */
function nearestBlock(roots: Buffer, slot: number, step: 1 | -1): BlockRef | null {
  for (let at = slot; at >= 0 && at * ROOT_BYTES < roots.length; at += step)
    if (blockAt(roots, at).root !== ZERO_ROOT) return blockAt(roots, at);
  return null;
}

export async function compareChains(
  one: ChainReader,
  other: ChainReader,
): Promise<ChainComparison> {
  const [a, b] = await Promise.all([rootsBySlot(one), rootsBySlot(other)]);
  let sameBytes = 0;
  while (sameBytes < a.length && a[sameBytes] === b[sameBytes]) sameBytes++;
  const parting = Math.floor(sameBytes / ROOT_BYTES);
  const sideOf = (roots: Buffer): ChainSide => ({
    next: nearestBlock(roots, parting, 1),
    head: blockAt(roots, roots.length / ROOT_BYTES - 1),
  });
  return {
    same: a.equals(b),
    shared: nearestBlock(a, parting - 1, -1),
    a: sideOf(a),
    b: sideOf(b),
  };
}
