import { MIN_SLOTS_FOR_BLOCK_REQUESTS } from "../../../shared/constants.js";
import { CLOCK_MARGIN_SLOTS, type LocalChain, wantsHead } from "./local-chain.js";
import type { PeerState, SyncPeers } from "./sync-peers.js";
import type { SyncResult } from "./types.js";

/** What one usable peer says of this node at the end of a sync. */
type Testimony =
  /** It reports our head. */
  | "agrees"
  /** Its head is an older stored block, or lies at or below our finalized slot. */
  | "behind"
  /** It reports a head that we lack, and is not believed. */
  | "doubted"
  /** It has a head that we lack, and no longer serves the blocks that lead there. */
  | "pruned"
  /** It has a head that we lack, and failed to bring it for another reason. */
  | "ahead";

function testimonyOf(
  peer: PeerState,
  agreeing: readonly PeerState[],
  chain: LocalChain,
): Testimony {
  const { head, hasSent } = peer;
  const failure = peer.lastFailure.forward;
  if (agreeing.includes(peer)) return "agrees";
  if (!wantsHead(chain, head)) return "behind";

  if (head.slot <= chain.headSlot()) return "doubted";
  if (head.slot > chain.clockSlot() + CLOCK_MARGIN_SLOTS) return "doubted";
  // It did not send its head, or its chain does not lead to ours.
  if (failure?.code === "NOT_FOUND" || failure?.code === "UNKNOWN_PARENT_BLOCK") return "doubted";
  // A Status alone counts for nothing against a peer that agrees with us.
  if (!hasSent && agreeing.length > 0) return "doubted";
  if (failure?.code !== "RESOURCE_UNAVAILABLE") return "ahead";

  // Peers must serve the last 3,600 slots, so a refusal within them is not taken for pruning.
  const mustServeFrom = chain.clockSlot() - MIN_SLOTS_FOR_BLOCK_REQUESTS;
  if (!hasSent && head.slot >= mustServeFrom) return "doubted";
  if (agreeing.length > 0 && chain.headSlot() >= mustServeFrom) return "ahead";
  return "pruned";
}

/** Decides how a sync ended, by a count of what its peers say. */
export function decideOutcome(
  { usable, atOurHead }: Pick<SyncPeers, "usable" | "atOurHead">,
  chain: LocalChain,
): SyncResult["outcome"] {
  const those = (testimony: Testimony): PeerState[] =>
    usable.filter((peer) => testimonyOf(peer, atOurHead, chain) === testimony);
  const agreeing = atOurHead.length;
  const ahead = those("ahead");
  const pruned = those("pruned").length;

  // Nobody has more. That is believed if any peer has a head that we do not need.
  if (ahead.length === 0 && pruned === 0)
    return agreeing > 0 || those("behind").length > 0 ? "synced" : "stalled";

  // Some have more. Another sync may get it, and is worth a try if they outnumber those that agree.
  if (pruned === 0) return agreeing >= ahead.length ? "synced" : "stalled";

  // Some have pruned. Our head stands only if more peers agree with it than have more.
  if (agreeing > ahead.length + pruned) return "synced";
  // A peer that is ahead may yet serve the blocks if it has sent any, or if only one peer refused.
  const mayBeServed = ahead.some(({ hasSent }) => hasSent || pruned === 1);
  return pruned > agreeing && !mayBeServed ? "checkpoint-required" : "stalled";
}
