import { getUint64, type LocalStore, type ModuleEvent, setUint64 } from "verity-db/module-store";

const KEYS = Array.from({ length: 64 }, (_, validator) => `votes/${validator}`);

/** The same keys in every block, which is the hard case: a batch merges the writes, but not their undo. */
export function onEvent({ type }: ModuleEvent, store: LocalStore): void {
  if (type !== "block-applied") return;
  for (const key of KEYS) setUint64(store, key, (getUint64(store, key) ?? 0n) + 1n);
}
