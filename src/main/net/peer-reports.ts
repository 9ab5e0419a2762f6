import type { PeerReport } from "../../index.js";
import type { NetworkContext } from "./network-context.js";

/**
 * Tells the database what the listed peers report. A peer's last report stands while it is away,
 * across a restart too, and ends only when it is no longer listed.
 */
export async function storeReports({ db, peers, needsVouching }: NetworkContext): Promise<void> {
  for (const peer of needsVouching ? peers.listed : []) {
    const root = peer.status?.head.root;
    if (root && root !== peer.storedHead && (await db.getHeader(root))) peer.storedHead = root;
  }
  const earlier = new Map(db.getPeerReports().map((report) => [report.peer, report]));
  const reports = peers.listed.flatMap(({ id, status, conflict, storedHead }): PeerReport[] => {
    const last = earlier.get(id);
    const finalized = status?.finalized ?? last?.finalized;
    // A peer of another chain, or one whose slot no number can hold, says nothing about ours.
    if (!finalized || conflict?.isAtCheckpoint || !Number.isSafeInteger(finalized.slot)) return [];
    return [{ peer: id, finalized, head: needsVouching ? (storedHead ?? last?.head) : undefined }];
  });
  await db.setPeerReports(reports);
}
