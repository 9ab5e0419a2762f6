import { MIN_SLOTS_FOR_BLOCK_REQUESTS } from "../../shared/constants.js";
import { VerityError } from "../../shared/errors.js";
import type { FailedBlock } from "./importer.js";
import type { PeerState } from "./peer-state.js";
import { CLOCK_MARGIN_SLOTS, type SyncContext } from "./sync-context.js";
import type { SyncResult } from "./types.js";

const isPruned = ({ failure }: PeerState): boolean => failure?.code === "RESOURCE_UNAVAILABLE";

/** Decides from the peers' heads and failures how a sync ended. */
export function syncOutcome(sync: SyncContext): SyncResult["outcome"] {
  const [headSlot, clockSlot] = [sync.deps.forkChoice.head.slot, sync.deps.clock.slot()];
  const windowSlot = clockSlot - MIN_SLOTS_FOR_BLOCK_REQUESTS;
  const { peers } = sync;
  const peersAtOurHead = sync.peersAtOurHead.length;

  const isCredible = (peer: PeerState): boolean => {
    const { head, failure, hasSent } = peer;
    if (head.slot <= headSlot || head.slot > clockSlot + CLOCK_MARGIN_SLOTS) return false;
    if (failure?.code === "NOT_FOUND" || failure?.code === "UNKNOWN_PARENT_BLOCK") return false;
    // An honest peer refuses its own head only if that is too old to be served.
    return hasSent || (peersAtOurHead === 0 && (!isPruned(peer) || head.slot < windowSlot));
  };
  const ahead = peers.filter((peer) => sync.wantsHeadOf(peer) && isCredible(peer));
  if (ahead.length === 0)
    return peers.some((peer) => !sync.wantsHeadOf(peer)) ? "synced" : "stalled";

  // Peers must serve the last 3,600 slots, so within them a refusal counts for nothing if another
  // peer confirms our head.
  const pruned = peersAtOurHead > 0 && headSlot >= windowSlot ? 0 : ahead.filter(isPruned).length;
  const mayRecover = ahead.some((peer) => !isPruned(peer) && (peer.hasSent || pruned === 1));
  if (pruned > peersAtOurHead && !mayRecover) return "checkpoint-required";
  return peersAtOurHead >= ahead.length + Math.sign(pruned) ? "synced" : "stalled";
}

/** Throws this node's own failure on a block, unless the sync did without that copy. */
export function throwIfNeeded(sync: SyncContext, { failure, peer, slot }: FailedBlock): void {
  const { forkChoice, history } = sync.deps;
  const isBacked = sync.peersAtOurHead.length > 0 && (sync.stored.imported > 0 || sync.isNearClock);
  const isBackfill = slot <= forkChoice.tree.anchor.slot;
  if (isBackfill ? history.wantedRootAt(slot) : sync.wantsHeadOf(peer) && !isBacked)
    throw new VerityError(failure.code, failure.message, { slot });
}
