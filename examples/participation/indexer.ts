// Counts, for each validator, the canonical blocks that it proposed and that carry a vote of its.
import { getUint64, type LocalStore, type ModuleEvent, setUint64 } from "verity-db/module-store";

function add(store: LocalStore, key: string, step: bigint): void {
  const count = (getUint64(store, key) ?? 0n) + step;
  // Deleting at zero makes a revert undo its block exactly.
  if (count === 0n) store.delete(key);
  else setUint64(store, key, count);
}

export function onEvent(event: ModuleEvent, store: LocalStore): void {
  if (event.type === "finalized") {
    setUint64(store, "finalized-slot", event.checkpoint.slot);
    return;
  }
  const step = event.type === "block-applied" ? 1n : -1n;
  const { proposerIndex, body } = event.block;
  const voters = body.attestations.flatMap((vote) => vote.aggregationBits.getTrueBitIndexes());
  add(store, "blocks", step);
  add(store, `proposals/${proposerIndex}`, step);
  for (const voter of new Set(voters)) add(store, `votes/${voter}`, step);
}
