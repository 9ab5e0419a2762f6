import { parseRoot } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { requireInteger, VerityError } from "../../../shared/errors.js";
import type { CallLimiter } from "../../engine/call-limiter.js";
import type { ChainWriter } from "../../engine/chain/writes/chain-writer.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import {
  MAX_PEER_ID_BYTES,
  MAX_PEER_REPORTS,
  type PeerReport,
} from "../../engine/store/peer-reports.js";

/** The calls of a `Database` that keep what the operator's own peers, such as bootnodes, report. */
export interface TrustedPeers {
  /**
   * Replaces the reports, at most 256. They are stored, and so hold from the next open on. Their
   * heads replace any `restrictHead`. `startNetwork` does this for its bootnodes.
   */
  setPeerReports(reports: readonly PeerReport[]): Promise<void>;
  /** The reports as last set, by this process or an earlier one. */
  getPeerReports(): readonly PeerReport[];
  /** A report of a finalized block that this node has not reached, if there is one. */
  getPeerAhead(): PeerReport | undefined;
}

export interface TrustedPeersDeps {
  readonly calls: CallLimiter;
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly writer: ChainWriter;
}

/** A peer whose finalized slot has not begun is on another chain, and its report is passed over. */
export function findPeerAhead(forkChoice: ForkChoice, clock: ChainClock): PeerReport | undefined {
  const { head, finalized, tree, peerReports } = forkChoice;
  return peerReports.find(({ finalized: { slot, root } }) => {
    if (slot <= finalized.slot || slot > clock.slot()) return false;
    // A node that has built on an old head is past that slot, but on a branch of its own.
    return slot > head.slot || !tree.has(root);
  });
}

function checkedCopy({ peer, finalized, head }: PeerReport): PeerReport {
  if (typeof peer !== "string" || !finalized || typeof head === "object") {
    const message =
      "a report has a peer's id, finalized as { slot, root }, and perhaps the root of a head";
    throw new VerityError("INVALID_ARGUMENT", message);
  }
  requireInteger("the length of a peer's id", Buffer.byteLength(peer), 1, MAX_PEER_ID_BYTES);
  const slot = requireInteger("a finalized slot", finalized.slot);
  return Object.freeze({
    peer,
    finalized: Object.freeze({ slot, root: parseRoot(finalized.root) }),
    head: head && parseRoot(head),
  });
}

export function createTrustedPeers({
  calls,
  clock,
  forkChoice,
  writer,
}: TrustedPeersDeps): TrustedPeers {
  const limit = calls.limit("changes of the peers' reports", MAX_PEER_REPORTS);
  return {
    setPeerReports: (reports) =>
      limit.write(() => {
        requireInteger("the number of reports", reports.length, 0, MAX_PEER_REPORTS);
        return writer.setPeerReports(reports.map(checkedCopy));
      }),
    getPeerReports: () => [...forkChoice.peerReports],
    getPeerAhead: () => findPeerAhead(forkChoice, clock),
  };
}
