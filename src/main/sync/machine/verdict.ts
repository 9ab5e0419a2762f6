import { MIN_SLOTS_FOR_BLOCK_REQUESTS } from "../../../shared/constants.js";
import type { SyncResult } from "../sync-result.js";
import type { Session } from "./session.js";
import type { Standing } from "./standing.js";
import type { Failure } from "./terms.js";

/** How far a peer's clock may be ahead of ours. */
const CLOCK_MARGIN_SLOTS = 8;

/** Whether the peer announces our head. Some announce genesis whatever they hold. */
function supportsOurHead({ chain }: Session, { isOut, status: { head } }: Standing): boolean {
  return !isOut && head.slot > 0 && head.slot >= chain.headSlot() && chain.holds(head.root);
}

const isNearClock = ({ chain }: Session): boolean =>
  chain.headSlot() >= chain.clockSlot() - CLOCK_MARGIN_SLOTS;

const supportersOf = (session: Session): Standing[] =>
  [...session.peers].filter((peer) => supportsOurHead(session, peer));

export function isCaughtUp(session: Session): boolean {
  return isNearClock(session) && supportersOf(session).some((peer) => peer.isProven);
}

/** Whether our head is announced by a peer that is not likely to be merely stale. */
export function isVouchedFor(session: Session): boolean {
  return supportersOf(session).length > 0 && (session.hasImported || isNearClock(session));
}

/** What can be held against a peer once every branch has been followed. */
export function provenFailure(session: Session, peer: Standing): Failure | undefined {
  const { chain } = session;
  if (session.wantsHeadOf(peer) && peer.failure) return peer.failure;
  const blank = peer.blanks.find((range) => chain.hasAncestorIn(peer.status.head.root, range));
  if (blank) {
    const message = `the peer left out blocks of its own chain, in slots ${blank.from} to ${blank.to - 1}`;
    return { code: "NOT_FOUND", message };
  }
  if (!peer.orphan || chain.holds(peer.orphan.parentRoot)) return undefined;
  const { slot, parentRoot } = peer.orphan;
  return { code: "UNKNOWN_PARENT_BLOCK", message: `no peer sent the parent, ${parentRoot}`, slot };
}

/** A Status is a claim. It counts as far as the peer has backed it, and against those of the others. */
export function outcomeOf(session: Session): Exclude<SyncResult["outcome"], "aborted"> {
  const [headSlot, clockSlot] = [session.chain.headSlot(), session.chain.clockSlot()];
  const windowSlot = clockSlot - MIN_SLOTS_FOR_BLOCK_REQUESTS;
  const peers = [...session.peers].filter((peer) => !peer.isOut);
  const supporters = supportersOf(session).length;

  const isPruned = (peer: Standing): boolean => peer.failure?.code === "RESOURCE_UNAVAILABLE";
  const isCredible = (peer: Standing): boolean => {
    const { slot } = peer.status.head;
    if (slot <= headSlot || slot > clockSlot + CLOCK_MARGIN_SLOTS) return false;
    if (peer.failure?.code === "NOT_FOUND" || peer.failure?.code === "UNKNOWN_PARENT_BLOCK")
      return false;
    if (peer.hasSent) return true;
    // An honest peer refuses its own head only if that is too old to be served.
    return supporters === 0 && (!isPruned(peer) || slot < windowSlot);
  };
  const ahead = peers.filter((peer) => session.wantsHeadOf(peer) && isCredible(peer));
  if (ahead.length === 0)
    return peers.some((peer) => !session.wantsHeadOf(peer)) ? "synced" : "stalled";

  // Within the window peers must serve what we need, so there one that agrees with us is believed.
  const pruned = supporters > 0 && headSlot >= windowSlot ? 0 : ahead.filter(isPruned).length;
  const failing = ahead.filter((peer) => !isPruned(peer));
  const mayRecover = failing.some((peer) => peer.isProven || pruned === 1);
  if (pruned > supporters && !mayRecover) return "checkpoint-required";
  return supporters >= ahead.length + Math.sign(pruned) ? "synced" : "stalled";
}
