import type { BlockRef } from "../../../../shared/bytes.js";
import { VerityError } from "../../../../shared/errors.js";
import { type KeepProofs, PROOF_RETENTION_SLOTS } from "../../store/schema.js";

/** The two blocks that retention is measured from. */
export interface ChainTips {
  readonly head: BlockRef;
  readonly finalized: BlockRef;
}

const slotsOf = (keep: KeepProofs): number => (keep === "all" ? Number.POSITIVE_INFINITY : keep);

/** The lowest slot whose proof is to be kept. */
export function firstKeptSlot(head: BlockRef, keep: KeepProofs): number {
  return Math.max(0, head.slot - slotsOf(keep));
}

/** The slot below which proofs are pruned, or 0 while that would reach unfinalized blocks. */
export function pruningCutoff({ head, finalized }: ChainTips, keep: KeepProofs): number {
  const cutoff = firstKeptSlot(head, keep);
  return cutoff <= finalized.slot ? cutoff : 0;
}

export function checkKeepProofs(keep: KeepProofs | undefined): void {
  if (keep === undefined || keep === "all") return;
  if (Number.isSafeInteger(keep) && keep >= PROOF_RETENTION_SLOTS) return;
  const expected = `"all" or a whole number of slots, at least ${PROOF_RETENTION_SLOTS}`;
  throw new VerityError("INVALID_ARGUMENT", `keepProofs must be ${expected}, not ${String(keep)}`);
}

/** An open may only keep more, so that a mistyped setting cannot delete an archive. */
export function refuseShorterRetention(stored: KeepProofs, given: KeepProofs): void {
  if (slotsOf(given) >= slotsOf(stored)) return;
  const kept = stored === "all" ? "all proofs" : `${stored} slots of proofs`;
  const message = `this database keeps ${kept}, and keeping ${given} slots would delete the older ones. Leave the setting out or, to delete them, run \`verity-db prune --datadir DIR --keep-proofs ${given}\` or call db.prune({ keepProofs: ${given} })`;
  throw new VerityError("INVALID_ARGUMENT", message);
}
