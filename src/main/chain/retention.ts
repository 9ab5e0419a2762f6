import { VerityError } from "../../shared/errors.js";
import type { Backend } from "../backend/backend.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import { Batch } from "../store/batch.js";
import { corruption } from "../store/reader.js";
import { type KeepProofs, PROOF_RETENTION_SLOTS, tables } from "../store/schema.js";
import type { ProofWindow } from "./proof-window.js";

interface Store {
  readonly backend: Backend;
  readonly loaded: { readonly proofs: ProofWindow; readonly forkChoice: ForkChoice };
}

export function checkKeepProofs(keep: KeepProofs | undefined): void {
  if (keep === undefined || keep === "all") return;
  if (Number.isSafeInteger(keep) && keep >= PROOF_RETENTION_SLOTS) return;
  const expected = `"all" or a whole number of slots, at least ${PROOF_RETENTION_SLOTS} (a day)`;
  throw new VerityError("INVALID_ARGUMENT", `keepProofs must be ${expected}, not ${String(keep)}`);
}

/** Stores a new choice, with the pruning that it calls for. It runs before there is a writer. */
export async function applyRetention(
  { backend, loaded: { proofs, forkChoice } }: Store,
  keep: KeepProofs | undefined,
): Promise<void> {
  if (keep === undefined || keep === proofs.keepProofs) return;
  const before = proofs.cutoff(forkChoice);
  proofs.keepProofs = keep;
  const cutoff = proofs.cutoff(forkChoice);
  proofs.pruneBelow(cutoff);

  const batch = new Batch();
  batch.putMetadata("keep_proofs", keep);
  batch.putMetadata("served_from_slot", proofs.servedFromSlot);
  if (cutoff > before) batch.deleteProofs(before, cutoff);
  await backend.write(batch.operations);
  await backend.sync();
  if (cutoff > before) await backend.compact(tables.proofs.name);
}

/**
 * No block below the cutoff is served. If one is, the choice to keep it has been lost, and to go
 * on would delete an archive.
 */
export function checkRetention(
  proofs: ProofWindow,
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
