import { VerityError } from "../../shared/errors.js";
import type { Backend } from "../backend/backend.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import { type KeepProofs, PROOF_RETENTION_SLOTS, tables } from "../store/schema.js";
import { corruption } from "../store/table-reader.js";
import { WriteBatch } from "../store/write-batch.js";
import type { StoredProofRange } from "./stored-proof-range.js";

interface Store {
  readonly backend: Backend;
  readonly loaded: { readonly proofs: StoredProofRange };
}

export function checkKeepProofs(keep: KeepProofs | undefined): void {
  if (keep === undefined || keep === "all") return;
  if (Number.isSafeInteger(keep) && keep >= PROOF_RETENTION_SLOTS) return;
  const expected = `"all" or a whole number of slots, at least ${PROOF_RETENTION_SLOTS} (a day)`;
  throw new VerityError("INVALID_ARGUMENT", `keepProofs must be ${expected}, not ${String(keep)}`);
}

const slotsOf = (keep: KeepProofs): number => (keep === "all" ? Number.POSITIVE_INFINITY : keep);

/** Stores the choice that an open was given, which may only keep more. It runs before there is a writer. */
export async function applyRetention(
  { backend, loaded: { proofs } }: Store,
  keep: KeepProofs | undefined,
): Promise<void> {
  if (keep === undefined || keep === proofs.keepProofs) return;
  if (slotsOf(keep) < slotsOf(proofs.keepProofs)) {
    const kept =
      proofs.keepProofs === "all" ? "all proofs" : `${proofs.keepProofs} slots of proofs`;
    const message = `this database keeps ${kept}, and keeping ${keep} slots would delete the older ones. Leave the setting out or, to delete them, run \`verity-db prune --datadir DIR --keep-proofs ${keep}\` or call db.prune({ keepProofs: ${keep} })`;
    throw new VerityError("INVALID_ARGUMENT", message);
  }
  proofs.keepProofs = keep;
  const batch = new WriteBatch();
  batch.putMetadata("keep_proofs", keep);
  await backend.write(batch.operations);
  await backend.sync();
}

/** Refuses a database whose `keep_proofs` row was lost, since pruning would delete an archive. */
export function checkRetention(
  proofs: StoredProofRange,
  forkChoice: ForkChoice,
  backfilledSlots: readonly number[],
): void {
  const cutoff = proofs.cutoff(forkChoice);
  const slot =
    forkChoice.head.atOrBefore(cutoff - 1)?.slot ?? backfilledSlots.findLast((at) => at < cutoff);
  if (!slot || slot < proofs.servedFromSlot) return;
  const problem = `it keeps ${proofs.keepProofs} slots, but served_from_slot covers slot ${slot}`;
  throw corruption(tables.metadata, "keep_proofs", problem);
}
