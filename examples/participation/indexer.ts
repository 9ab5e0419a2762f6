// Counts, for each validator, the canonical blocks that it proposed and that carry a vote of its.
import { getUint64, type LocalStore, type ModuleEvent, setUint64 } from "verity-db/module-store";

function count(store: LocalStore, key: string): void {
  setUint64(store, key, (getUint64(store, key) ?? 0n) + 1n);
}

export function onEvent(event: ModuleEvent, store: LocalStore): void {
  if (event.type === "finalized") {
    setUint64(store, "finalized-slot", event.checkpoint.slot);
    return;
  }
  const { proposerIndex, body } = event.block;
  const voters = body.attestations.flatMap((vote) => vote.aggregationBits.getTrueBitIndexes());
  count(store, "blocks");
  count(store, `proposals/${proposerIndex}`);
  for (const voter of new Set(voters)) count(store, `votes/${voter}`);
}
